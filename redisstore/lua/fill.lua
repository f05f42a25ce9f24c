-- Stores an entry if its lease still stands. An invalidation deletes the lease, and so fences the fill.
local stamp, channel, wakeup, header, value, ms = ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6], ARGV[7]

local lease = standing(stamp)
if not lease then
  -- This may be a second copy of a fill that succeeded.
  return redis.call('HGET', key, headerField) == header and 1 or 0
end

-- The write comes first, so that a full server refuses it.
redis.call('HSET', key, headerField, header, 'v:' .. schema, value)
redis.call('HDEL', key, leaseField)

if redis.call('HLEN', key) == 2 then
  redis.call('PEXPIRE', key, ms)
else
  keep(key, ms)
  -- Headers, leases and outcomes all begin with their deadline. Prune what is past it.
  local now = clock()
  for _, field in ipairs(redis.call('HKEYS', key)) do
    local kind, other = string.match(field, '^([hlo]):(.*)$')
    if kind and field ~= headerField then
      local deadline = string.match(redis.call('HGET', key, field), '^(%d+) ')
      if not deadline or tonumber(deadline) <= now then
        redis.call('HDEL', key, field, kind == 'h' and 'v:' .. other or field)
      end
    end
  end
end

if lease.watched == '1' then
  announce(channel, wakeup)
end
return 1
