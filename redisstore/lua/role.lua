-- Fails unless the server is a primary.
local _, refusal = history()
return refusal or {1}
