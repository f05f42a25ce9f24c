-- Put before the scripts that handle leases. key is the entry at hand, and ARGV[1] the schema.

local key, schema = KEYS[1], ARGV[1]
local leaseField, headerField = 'l:' .. schema, 'h:' .. schema

-- parseLease returns nil for anything that is not a lease.
local function parseLease(text)
  local deadline, stamp, era, waiters = string.match(text or '', '^(%d+) (%S+) (%S+) (%S+)$')
  return deadline and {deadline = tonumber(deadline), stamp = stamp, era = era, waiters = waiters}
end

local function saveLease(deadline, stamp, era, waiters)
  redis.call('HSET', key, leaseField, deadline .. ' ' .. stamp .. ' ' .. era .. ' ' .. waiters)
end

-- grant stamps a lease with the time, so a stalled copy of the request cannot bring a deleted lease back.
local deadline, granted
local function grant(token, era, ms, waiters, left)
  if not deadline then
    local seconds, micros = instant()
    deadline, granted = integer(clock() + ms), seconds .. '.' .. micros .. '.'
  end
  local stamp = token .. granted
  saveLease(deadline, stamp, era, waiters)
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

-- A lease lists the stores that wait for it, so that a wake-up does not cost a message to each process of the fleet.
-- '0' is none. A fourth waiter shows a herd, and makes it '1', which is everyone: the rest then need not sign up.
local function watch(lease, store)
  local waiters = lease.waiters
  if waiters == '0' then
    waiters = store
  elseif waiters == '1' or string.find(waiters, store, 1, true) then
    return
  else
    waiters = string.find(waiters, ',.*,') and '1' or waiters .. ',' .. store
  end
  saveLease(integer(lease.deadline), lease.stamp, lease.era, waiters)
end

-- wake tells the waiters that the lease is over. ARGV[2] is the channel, and ARGV[3] the message up to the key.
local function wake(waiters)
  local channel, message = ownChannel(ARGV[2]), ARGV[3] .. string.match(key, '^[^:]*:[^:]*:(.*)$')
  for store in string.gmatch(waiters, '[^,]+') do
    redis.call('PUBLISH', store == '1' and channel or channel .. ':' .. store, message)
  end
end
