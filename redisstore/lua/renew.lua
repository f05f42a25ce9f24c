-- Extends a lease that still stands. It never creates one.
local lease, ms = standing(ARGV[2]), ARGV[3]
if not lease then
  return 0
end
lease.deadline = clock() + ms
saveLease(lease)
keep(key, ms)
return 1
