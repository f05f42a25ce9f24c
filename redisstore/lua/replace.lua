-- Begins a Set: invalidates the key and takes its lease in one step.
local token, era, ms, channel, message = ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6]

local own = parseLease(standing(token))
if own then
  return own.stamp
end
redis.call('DEL', key)
announce(channel, message)
return grant(token, era, ms, '0')
