-- Deletes records and announces it in one step, so that no process hears of a delete before it is done.
if #KEYS > 0 then
  redis.call('DEL', unpack(KEYS))
end
announce(ARGV[1], ARGV[2])
return 1
