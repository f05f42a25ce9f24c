package larder

import (
	"hash/maphash"

	"github.com/larder/larder/internal/clock"
)

// Every process hears every invalidation, so it can tell for itself whether a replica may still lack the write.
// Writers need not know the bound, and Redis holds nothing for it.

// noteWrite remembers when the key was invalidated, if that matters.
func (c *Cache[K, V]) noteWrite(key K) {
	if c.opts.ReplicaLag > 0 {
		c.writeLog.Add(maphash.Comparable(c.seed, key))
	}
}

// boundByReplica shortens the life of a result whose load began within ReplicaLag of an invalidation that covers it.
// Unless synced, this process may have missed one.
func (c *Cache[K, V]) boundByReplica(key K, r *result[V], began clock.Time, synced bool) {
	written := c.writeLog.Last(maphash.Comparable(c.seed, key)).At
	switch {
	case !synced:
		written = max(written, began)
	case r.absent():
		written = max(written, c.tagLog.Latest().At)
	case r.tags != nil:
		written = max(written, c.tagLog.Last(r.tags.Hashes...).At)
	}
	switch bound := written.Add(c.opts.ReplicaLag); {
	case began >= bound:
	case r.loaded >= bound:
		r.expires, r.keepUntil = 0, 0
	default:
		r.expires, r.keepUntil = min(r.expires, bound), min(r.keepUntil, bound)
	}
}
