-- Grants the lease of each key, unless another stands or the entry has changed since the caller read it.
-- Each key has three arguments, after those that they share.
local token, ms = ARGV[2], ARGV[3]

local function claim(era, seenHeader, voidStamp)
  local found = fields(key, headerField, leaseField)
  if found[1] and found[1] ~= seenHeader then
    return 'changed'
  end

  local lease = parseLease(found[2])
  if lease and lease.stamp ~= voidStamp and lease.deadline > clock() then
    if owns(token, lease) then
      return 'won ' .. lease.stamp
    end
    watch(lease)
    return 'held ' .. lease.stamp
  end
  return 'won ' .. grant(token, era, ms, lease and lease.watched or '0')
end

local replies = {}
for i = 1, #KEYS do
  key = KEYS[i]
  replies[i] = claim(ARGV[3 * i + 1], ARGV[3 * i + 2], ARGV[3 * i + 3])
end
return replies
