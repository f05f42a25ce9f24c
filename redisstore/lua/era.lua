-- Returns Redis's time, the cache's era, and the number of its latest tag invalidation.
-- Entries of any other era are void.
-- A new era begins when the record is missing, or was written in another history.
local key, ms, token = KEYS[1], tonumber(ARGV[1]), ARGV[2]

local now, micros = clock()
local current = history()
local found = fields(key, 'era', 'history', 'seq')
local era = found[1]

if not era or found[2] ~= current or not string.find(era, '^%x+$') then
  era = string.sub(redis.sha1hex(token .. micros), 1, 16)
  redis.call('HSET', key, 'era', era, 'history', current)
end
-- The record must outlast every entry. The margin keeps most calls from writing.
if redis.call('PTTL', key) < ms then
  redis.call('PEXPIRE', key, integer(ms + ms / 8))
end
return table.concat({integer(now), era, integer(tonumber(found[3] or '') or 0)}, ' ')
