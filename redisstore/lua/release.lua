-- Ends a lease with no fill, and leaves the reason for those who wait for it.
local stamp, outcome, ms, outdates = ARGV[4], ARGV[5], ARGV[6], ARGV[7]

local lease = parseLease(standing(stamp))
if not lease then
  return 0
end
redis.call('HDEL', key, leaseField)
-- A load that gave an answer has outdated the entry that it was to replace. One that failed has not.
if outdates == '1' then
  redis.call('HDEL', key, headerField, 'v:' .. schema)
end
if lease.waiters ~= '0' then
  redis.call('HSET', key, 'o:' .. schema, table.concat({integer(clock() + ms), lease.stamp, outcome}, ' '))
  keep(key, ms)
  wake(lease.waiters)
end
return 1
