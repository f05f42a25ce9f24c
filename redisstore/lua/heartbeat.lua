-- Sends a heartbeat down the path that invalidations take.
-- Returns the server's history, or nothing if the sender is not subscribed to this server.
local current = history()
return redis.call('PUBLISH', KEYS[1], ARGV[1]) > 0 and current or ''
