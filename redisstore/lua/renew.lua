-- Extends a lease that still stands. It never creates one.
local lease, ms = parseLease(standing(ARGV[2])), ARGV[3]
if not lease then
  return 0
end
saveLease(integer(clock() + ms), lease.stamp, lease.era, lease.waiters)
keep(key, ms)
return 1
