-- Ends a lease with no fill, and leaves the reason for those who wait for it.
local stamp, channel, wakeup, outcome, ms, outdates = ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6], ARGV[7]

local lease = standing(stamp)
if not lease then
  return 0
end
redis.call('HDEL', key, leaseField)
-- A load that gave an answer has outdated the entry that it was to replace. One that failed has not.
if outdates == '1' then
  redis.call('HDEL', key, headerField, 'v:' .. schema)
end
if lease.watched == '1' then
  redis.call('HSET', key, 'o:' .. schema, table.concat({integer(clock() + ms), lease.stamp, outcome}, ' '))
  keep(key, ms)
  announce(channel, wakeup)
end
return 1
