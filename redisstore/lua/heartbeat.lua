-- Sends a heartbeat down the path that invalidations take, with a report of the server: its history and,
-- on a cluster, its line of CLUSTER NODES. Returns the report, or nothing if the sender is not subscribed here.
-- A heartbeat with no id is not sent.
local channel, id, clustered = ARGV[1], ARGV[2], ARGV[3] == '1'

local report, refusal = history()
if refusal then
  return refusal
end
if clustered then
  for line in string.gmatch(redis.call('CLUSTER', 'NODES'), '[^\n]+') do
    if string.find(line, ' myself,', 1, true) then
      report = report .. ' ' .. line
    end
  end
elseif ARGV[4] == '1' then
  local info = redis.pcall('INFO', 'cluster')
  if type(info) == 'string' and string.find(info, 'cluster_enabled:1', 1, true) then
    return {err = 'NOTALONE this server is part of a cluster, and needs a *redis.ClusterClient'}
  end
end
return (id == '' or redis.call('PUBLISH', channel, id .. ' ' .. report) > 0) and report or ''
