-- Asks the holder of a lease for a wake-up. Returns 0 if that lease is over.
local lease = parseLease(standing(ARGV[2]))
if not lease or lease.deadline <= clock() then
  return 0
end
watch(lease, ARGV[3])
return 1
