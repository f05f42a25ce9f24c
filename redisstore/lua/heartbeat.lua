-- Sends a heartbeat down the path that invalidations take, with a report of the server: its history and,
-- on a cluster, two lines of CLUSTER NODES: its own, and that of the peer whose slots are the newest.
-- Returns the report, or nothing if the sender is not subscribed here. A heartbeat with no id is not sent.
local channel, id, clustered = ARGV[1], ARGV[2], ARGV[3] == '1'

local report, refusal = history()
if refusal then
  return refusal
end
if clustered then
  if not string.find(redis.call('CLUSTER', 'INFO'), 'cluster_state:ok', 1, true) then
    return {err = 'CLUSTERDOWN this node serves no keys'}
  end
  local own, newest, highest = '', '', -1
  for line in string.gmatch(redis.call('CLUSTER', 'NODES'), '[^\n]+') do
    local flags, epoch = string.match(line, '^%S+ %S+ (%S+) %S+ %S+ %S+ (%d+) %S+ %d')
    if string.find(line, ' myself,', 1, true) then
      own = line
    elseif flags and tonumber(epoch) > highest then
      newest, highest = line, tonumber(epoch)
    end
  end
  report = report .. ' ' .. own .. '\n' .. newest
elseif ARGV[4] == '1' then
  local info = redis.pcall('INFO', 'cluster')
  if type(info) == 'string' and string.find(info, 'cluster_enabled:1', 1, true) then
    return {err = 'NOTALONE this server is part of a cluster, and needs a *redis.ClusterClient'}
  end
end
return (id == '' or redis.call('PUBLISH', channel, id .. ' ' .. report) > 0) and report or ''
