package local

import (
	"cmp"
	"math"
)

// Config bounds a Tier. Zero means no such bound; either or both may be set.
type Config struct {
	MaxEntries int
	MaxBytes   int64
	Policy     Policy
}

// scale turns sizes into weights: an entry weighs its share of whichever bound it uses more of.
type scale struct {
	limit usage
	// Weights are sizes clamped to this range.
	least, most int64
	policy      Policy // what the weights are for
}

func newScale(c Config) scale {
	sc := scale{
		limit:  usage{cmp.Or(int64(c.MaxEntries), math.MaxInt64), cmp.Or(c.MaxBytes, math.MaxInt64)},
		least:  1,
		most:   1,
		policy: c.Policy,
	}
	if c.MaxBytes > 0 {
		sc.least, sc.most = min(c.MaxBytes/sc.limit.entries, hugeSize), maxSize
	}
	return sc
}

func (sc *scale) weigh(size int64) int64 { return min(max(size, sc.least), sc.most) }

// total returns a lower bound on the weight of all entries, exact unless both bounds are set.
func (sc *scale) total(u usage) int64 {
	if sc.most == 1 {
		return u.entries
	}
	return max(u.bytes, u.entries*sc.least)
}

// exceeded reports whether the sum of a and b is over a bound.
func (sc *scale) exceeded(a, b usage) bool {
	return a.entries+b.entries > sc.limit.entries || a.bytes+b.bytes > sc.limit.bytes
}

// evictNearby makes room for e in its own shard, which is locked, unless that would leave
// the shard well short of its share.
func (t *Tier[K, T]) evictNearby(l *layout[K, T], s *shard[K, T], e *Entry[K, T]) {
	for {
		used := l.used()
		if !t.scale.exceeded(used, s.unreported) {
			s.policy.settle()
			return
		}
		if len(l.shards) > 1 {
			share := t.scale.total(used) / manyShards
			if s.policy.weight()-s.policy.weigh(e) < share-share/8 {
				return
			}
		}
		if !s.evict(e) {
			return
		}
	}
}

// evictAnywhere evicts until the tier is within its bounds, from the heaviest shard that
// holds something other than e.
func (t *Tier[K, T]) evictAnywhere(e *Entry[K, T]) {
	for skip := 0; ; {
		l := t.layout.Load()
		if !t.scale.exceeded(l.used(), usage{}) {
			return
		}
		n := len(l.shards)
		i := (l.heaviest(shardOf(e.hash, n), t.scale.weigh(e.size())) + skip) % n
		if s := t.lock(l, i); s != nil {
			if t.scale.exceeded(l.used(), usage{}) && !s.evict(e) {
				skip++
			}
			l.unlock(i)
		}
	}
}
