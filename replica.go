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
	if bound := written.Add(c.opts.ReplicaLag); began < bound {
		r.limit(bound)
	}
}

// limit applies a bound, unless it is zero or there is an earlier one.
func (l *life) limit(bound clock.Time) {
	if bound == 0 || l.bound != 0 && l.bound <= bound {
		return
	}
	l.bound, l.expires, l.keepUntil = bound, min(l.expires, bound), min(l.keepUntil, bound)
	if l.loaded >= bound {
		l.expires, l.keepUntil = 0, 0
	}
}

// inherit passes a value's bound to the load that has read it.
func (s *loadScope) inherit(bound clock.Time) {
	for s != nil && bound != 0 {
		old := s.bound.Load()
		if old != 0 && old <= int64(bound) || s.bound.CompareAndSwap(old, int64(bound)) {
			return
		}
	}
}
