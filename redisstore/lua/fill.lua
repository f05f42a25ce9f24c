-- Stores each entry whose lease still stands. An invalidation deletes the lease, and so fences the fill.
-- Each key has four arguments, after those that they share.
local valueField = 'v:' .. schema

-- Headers, leases and outcomes all begin with their deadline. prune removes what is past it.
local function prune()
  for _, field in ipairs(redis.call('HKEYS', key)) do
    local kind, other = string.match(field, '^([hlo]):(.*)$')
    if kind and field ~= headerField then
      local deadline = string.match(redis.call('HGET', key, field), '^(%d+) ')
      if not deadline or tonumber(deadline) <= clock() then
        redis.call('HDEL', key, field, kind == 'h' and 'v:' .. other or field)
      end
    end
  end
end

local function fill(stamp, header, value, ms)
  local lease = standing(stamp)
  if not lease then
    -- This may be a second copy of a fill that succeeded.
    return fields(key, headerField)[1] == header and 1 or 0
  end

  -- The write comes first, so that a full server refuses it.
  redis.call('HSET', key, headerField, header, valueField, value)
  redis.call('HDEL', key, leaseField)
  if redis.call('HLEN', key) == 2 then
    redis.call('PEXPIRE', key, ms)
  else
    keep(key, ms)
    prune()
  end
  if string.sub(lease, -2) ~= ' 0' then
    wake(string.match(lease, '%S+$'))
  end
  return 1
end

local replies = {}
for i = 1, #KEYS do
  key = KEYS[i]
  replies[i] = fill(unpack(ARGV, 4 * i, 4 * i + 3))
end
return replies
