-- Returns 1 if none of the tags has been invalidated since an entry of this era and number was read from the source.
-- A record that is missing restarts from its bucket, so losing one can only cause a miss.
local era, seq, ms = ARGV[1], tonumber(ARGV[2]), ARGV[3]
if fields(KEYS[1], 'era')[1] ~= era then
  return 0
end

local valid = 1
for i = 2, #KEYS do
  local record = redis.pcall('GET', KEYS[i])
  local itsEra, last = string.match(type(record) == 'string' and record or '', '^(%x+) (%d+)$')
  if itsEra == era then
    keep(KEYS[i], ms)
  else
    last = redis.call('HGET', KEYS[1], bucket(KEYS[i])) or '0'
    redis.pcall('SET', KEYS[i], era .. ' ' .. last, 'PX', ms) -- A full server may refuse.
  end
  if not tonumber(last) or tonumber(last) > seq then
    valid = 0
  end
end
return valid
