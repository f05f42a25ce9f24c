-- Put before every script. docs/format.md describes the records.
-- Any script may run twice, and the first copy may arrive last.

local time, millis

-- instant returns Redis's time as text: seconds, and microseconds.
local function instant()
  time = time or redis.call('TIME')
  return time[1], time[2]
end

-- clock returns the same in milliseconds.
local function clock()
  if not millis then
    local seconds, micros = instant()
    millis = seconds * 1000 + math.floor(micros / 1000)
  end
  return millis
end

-- integer formats n without the exponent that Lua gives large numbers.
local function integer(n)
  return string.format('%.0f', n)
end

local function failed(reply)
  return type(reply) == 'table' and reply.err ~= nil
end

-- fields is HMGET that deletes a key of another type.
local function fields(key, ...)
  local reply = redis.pcall('HMGET', key, ...)
  if failed(reply) and string.find(reply.err, 'WRONGTYPE') then
    redis.call('DEL', key)
    return {}
  elseif failed(reply) then
    error(reply)
  end
  return reply
end

-- keep makes the key last at least ms longer. Other schemas may need it longer still. left is its PTTL, if that is known.
local function keep(key, ms, left)
  if (left or redis.call('PTTL', key)) < tonumber(ms) then
    redis.call('PEXPIRE', key, ms)
  end
end

-- ownChannel completes the name of the channel for events. A cluster passes a message to every node, so there each primary has its own.
local function ownChannel(channel)
  return string.sub(channel, -1) == '@' and channel .. redis.call('CLUSTER', 'MYID') or channel
end

local function announce(channel, message)
  redis.call('PUBLISH', ownChannel(channel), message)
end
