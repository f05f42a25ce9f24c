-- Put before the scripts that handle leases. key is the entry at hand, and ARGV[1] the schema.

local key, schema = KEYS[1], ARGV[1]
local leaseField, headerField = 'l:' .. schema, 'h:' .. schema

-- parseLease returns nil for anything that is not a lease.
local function parseLease(text)
  local deadline, stamp, era, watched = string.match(text or '', '^(%d+) (%S+) (%S+) ([01])$')
  return deadline and {deadline = tonumber(deadline), stamp = stamp, era = era, watched = watched}
end

local function saveLease(deadline, stamp, era, watched)
  redis.call('HSET', key, leaseField, deadline .. ' ' .. stamp .. ' ' .. era .. ' ' .. watched)
end

-- grant stamps a lease with the time, so a stalled copy of the request cannot bring a deleted lease back.
local deadline, granted
local function grant(token, era, ms, watched, left)
  if not deadline then
    local seconds, micros = instant()
    deadline, granted = integer(clock() + ms), seconds .. '.' .. micros .. '.'
  end
  local stamp = token .. granted
  saveLease(deadline, stamp, era, watched)
  keep(key, ms, left)
  return stamp
end

-- owns reports whether the text is that of a lease that has this stamp, or was granted to this token.
local function owns(stampOrToken, text)
  return type(text) == 'string' and string.find(text, ' ' .. stampOrToken, 1, true)
end

-- standing returns the text of the key's lease, if it is that one.
local function standing(stampOrToken)
  local text = redis.pcall('HGET', key, leaseField)
  return owns(stampOrToken, text) and text or nil
end

local function watch(lease)
  if lease.watched == '0' then
    saveLease(integer(lease.deadline), lease.stamp, lease.era, '1')
  end
end

-- wake tells those who wait that the lease is over. ARGV[2] is the channel, and ARGV[3] the message up to the key.
local function wake()
  announce(ARGV[2], ARGV[3] .. string.match(key, '^[^:]*:[^:]*:(.*)$'))
end
