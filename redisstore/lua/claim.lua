-- Grants the lease, unless another stands or the entry has changed since the caller read it.
local token, era, ms, seenHeader, voidStamp = ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6]

local found = fields(key, headerField, leaseField)
if found[1] and found[1] ~= seenHeader then
  return 'changed'
end

local lease = parseLease(found[2])
if lease and lease.stamp ~= voidStamp then
  if lease.deadline > clock() then
    if owns(token, lease) then
      return 'won ' .. lease.stamp
    end
    watch(lease)
    return 'held ' .. lease.stamp
  end
end
return 'won ' .. grant(token, era, ms, lease and lease.watched or '0')
