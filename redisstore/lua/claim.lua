-- Grants the lease of each key, unless another stands or the entry has changed since the caller read it.
-- Each key has four arguments, after those that they share.
local ms = ARGV[2]

local function claim(token, era, seenHeader, voidStamp)
  local left, watched = redis.call('PTTL', key), '0'
  if left ~= -2 then -- Most keys that are claimed do not exist.
    local found = fields(key, headerField, leaseField)
    if found[1] and found[1] ~= seenHeader then
      return 'changed'
    end
    local lease = parseLease(found[2])
    if lease and lease.stamp ~= voidStamp and lease.deadline > clock() then
      if owns(token, found[2]) then
        return 'won ' .. lease.stamp
      end
      watch(lease)
      return 'held ' .. lease.stamp
    end
    left, watched = nil, lease and lease.watched or '0'
  end
  return 'won ' .. grant(token, era, ms, watched, left)
end

local replies = {}
for i = 1, #KEYS do
  key = KEYS[i]
  replies[i] = claim(unpack(ARGV, 4 * i - 1, 4 * i + 2))
end
return replies
