-- Returns Redis's time in two parts, the cache's era, and the number of its latest tag invalidation.
-- Entries of any other era are void.
-- A new era begins when the record is missing, or was written in another history.
-- So it does when a cluster's node has a new epoch: slots may have come back to it, with entries of this era.
local key, ms, token, epoch = KEYS[1], tonumber(ARGV[1]), ARGV[2], ARGV[3]

local seconds, micros = instant()
local current, refusal = history()
if refusal then
  return refusal
end
if not key then
  -- Another node keeps the record. This one adds its own history to that era.
  return seconds .. ' ' .. micros .. ' ' .. string.sub(redis.sha1hex(current .. epoch), 1, 8) .. ' 0'
end

local found = fields(key, 'era', 'history', 'seq', 'epoch')
local era = found[1]
if not era or found[2] ~= current or (tonumber(found[4] or '') or 0) < tonumber(epoch) or not string.find(era, '^%x+$') then
  era = string.sub(redis.sha1hex(token .. seconds .. micros), 1, 16)
  redis.call('HSET', key, 'era', era, 'history', current, 'epoch', epoch)
end
-- The record must outlast every entry. The margin keeps most calls from writing.
if redis.call('PTTL', key) < ms then
  redis.call('PEXPIRE', key, integer(ms + ms / 8))
end
return seconds .. ' ' .. micros .. ' ' .. era .. ' ' .. (string.match(found[3] or '', '^%d+$') or '0')
