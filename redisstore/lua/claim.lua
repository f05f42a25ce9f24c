-- Grants the lease of each key, unless another stands or the entry has changed since the caller read it.
-- Each key has four arguments, after those that they share.
local ms, store = ARGV[2], ARGV[3]

local function claim(token, era, seenHeader, voidStamp)
  local left, waiters = redis.call('PTTL', key), '0'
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
      watch(lease, store)
      return 'held ' .. lease.stamp
    end
    left, waiters = nil, lease and lease.waiters or '0'
  end
  return 'won ' .. grant(token, era, ms, waiters, left)
end

local replies = {}
for i = 1, #KEYS do
  key = KEYS[i]
  replies[i] = claim(unpack(ARGV, 4 * i, 4 * i + 3))
end
return replies
