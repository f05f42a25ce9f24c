-- Deletes records and announces it in one step, so that no process hears of a delete before it is done.
redis.call('DEL', unpack(KEYS))
redis.call('PUBLISH', ARGV[1], ARGV[2])
return 1
