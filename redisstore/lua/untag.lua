-- Invalidates tags. The delete comes first, so that a full server accepts the rest.
redis.call('DEL', unpack(KEYS, 2))
if redis.call('EXISTS', KEYS[1]) == 1 then
  local seq = redis.pcall('HINCRBY', KEYS[1], 'seq', 1)
  if failed(seq) then
    redis.call('DEL', KEYS[1])
  else
    for i = 2, #KEYS do
      redis.call('HSET', KEYS[1], bucket(KEYS[i]), integer(seq))
    end
  end
end
if ARGV[2] ~= '' then
  announce(ARGV[1], ARGV[2])
end
return 1
