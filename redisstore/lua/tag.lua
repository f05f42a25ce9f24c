-- Put before the scripts that handle tags. KEYS[1] is the era's record, and the rest are the tags' records.
--
-- The era's record numbers the tag invalidations. For each of 4,096 buckets of tags it holds the number
-- of the latest one. A tag's own record only spares it the later invalidations of its bucket's other tags.
local function bucket(tagKey)
  return 'b:' .. string.sub(redis.sha1hex(tagKey), 1, 3)
end
