-- Put before the scripts that handle leases. key is the entry at hand, and ARGV[1] the schema.

local key, schema = KEYS[1], ARGV[1]
local leaseField, headerField = 'l:' .. schema, 'h:' .. schema

-- parseLease returns nil for anything that is not a lease.
local function parseLease(text)
  local deadline, stamp, era, watched = string.match(text or '', '^(%d+) (%S+) (%S+) ([01])$')
  return deadline and {deadline = tonumber(deadline), stamp = stamp, era = era, watched = watched}
end

local function saveLease(lease)
  redis.call('HSET', key, leaseField, table.concat({integer(lease.deadline), lease.stamp, lease.era, lease.watched}, ' '))
end

-- grant stamps a lease with the time, so a stalled copy of the request cannot bring a deleted lease back.
local function grant(token, era, ms, watched)
  local now, micros = clock()
  local lease = {deadline = now + ms, stamp = token .. micros, era = era, watched = watched}
  saveLease(lease)
  keep(key, ms)
  return lease.stamp
end

-- owns reports whether the lease has this stamp, or was granted to this token.
local function owns(stampOrToken, lease)
  return lease and string.sub(lease.stamp, 1, #stampOrToken) == stampOrToken
end

local function standing(stampOrToken)
  local lease = parseLease(fields(key, leaseField)[1])
  return owns(stampOrToken, lease) and lease or nil
end

local function watch(lease)
  if lease.watched == '0' then
    lease.watched = '1'
    saveLease(lease)
  end
end
