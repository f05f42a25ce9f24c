-- history names the server's replication history, which changes whenever writes may have been lost.
-- Its second result is an error reply, if the server must not be used.
local function history()
  local info = redis.pcall('INFO', 'replication')
  if failed(info) and (string.find(info.err, "can't run this command") or string.find(info.err, 'no permissions')) then
    return nil, {err = 'NOPERM this user needs +info, which shows failovers'}
  elseif type(info) ~= 'string' then
    return 'unknown'
  elseif string.find(info, 'role:slave', 1, true) then
    return nil, {err = 'READONLY this server is a replica, and the client must reach the primary'}
  end
  local _, at = string.find(info, 'master_replid:', 1, true)
  return at and string.sub(info, at + 1, at + 40) or 'unknown'
end
