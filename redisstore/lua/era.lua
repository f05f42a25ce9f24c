-- Returns, for each cache's record, Redis's time in two parts, the era, and the number of the latest tag invalidation.
-- Entries of any other era are void.
-- A new era begins when the record is missing, or was written in another history.
-- So it does when a cluster's node has a new epoch: slots may have come back to it, with entries of this era.
local token, epoch = ARGV[1], ARGV[2]

local seconds, micros = instant()
local now = seconds .. ' ' .. micros .. ' '
local current, refusal = history()
if refusal then
  return refusal
end
if #KEYS == 0 then
  -- Another node keeps the record. This one adds its own history to that era.
  return {now .. string.sub(redis.sha1hex(current .. epoch), 1, 8) .. ' 0'}
end

local function check(key, ms)
  local found = fields(key, 'era', 'history', 'seq', 'epoch')
  local era = found[1]
  if not era or found[2] ~= current or (tonumber(found[4] or '') or 0) < tonumber(epoch) or not string.find(era, '^%x+$') then
    era = string.sub(redis.sha1hex(token .. now .. key), 1, 16)
    local written = redis.pcall('HSET', key, 'era', era, 'history', current, 'epoch', epoch)
    if failed(written) then
      return written -- A full server fails this cache alone.
    end
  end
  -- The record must outlast every entry. The margin keeps most calls from writing.
  if redis.call('PTTL', key) < ms then
    redis.call('PEXPIRE', key, integer(ms + ms / 8))
  end
  return now .. era .. ' ' .. (string.match(found[3] or '', '^%d+$') or '0')
end

local replies = {}
for i = 1, #KEYS do
  replies[i] = check(KEYS[i], tonumber(ARGV[2 + i]))
end
return replies
