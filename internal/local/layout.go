package local

import "sync/atomic"

const (
	manyShards = 1 << shardBits
	// A tier has one shard until it holds splitAt entries, and again below mergeAt. Going by
	// what it holds, not by its bounds, keeps a cache of a few large values in one piece.
	splitAt = 8192
	mergeAt = splitAt / 4
)

// layout is a tier's contents. Clearing, splitting and merging each publish a new one.
type layout[K comparable, T any] struct {
	shards []shard[K, T]
	closed bool
	_      [cacheLine]byte

	// The bounds apply to these totals, not to each shard.
	entries, bytes atomic.Int64
	weights        [manyShards]atomic.Int64 // of each shard, for choosing where to evict
}

// newLayout returns an empty layout whose shard i has room for sizes[i] entries.
func newLayout[K comparable, T any](sc scale, sizes ...int) *layout[K, T] {
	l := &layout[K, T]{shards: make([]shard[K, T], len(sizes))}
	for i, n := range sizes {
		l.shards[i].init(n, sc)
	}
	return l
}

func shardOf(hash uint32, shards int) int { return int(hash>>shardShift) & (shards - 1) }

func (l *layout[K, T]) tableOf(hash uint32) *table[K, T] {
	return l.shards[shardOf(hash, len(l.shards))].table.Load()
}

func (l *layout[K, T]) used() usage { return usage{l.entries.Load(), l.bytes.Load()} }

// unlock ends a write to shard i. It reports only the net change, so a Put that evicts one
// entry usually leaves the shared totals unwritten.
func (l *layout[K, T]) unlock(i int) {
	s := &l.shards[i]
	s.fit()
	if s.unreported != (usage{}) {
		l.entries.Add(s.unreported.entries)
		l.bytes.Add(s.unreported.bytes)
		l.weights[i].Store(s.policy.weight())
		s.unreported = usage{}
	}
	s.mu.Unlock()
}

// heaviest returns the shard of most weight, not counting the given weight in shard own.
func (l *layout[K, T]) heaviest(own int, discount int64) int {
	best, most := own, l.weights[own].Load()-discount
	for i := range l.shards {
		if w := l.weights[i].Load(); i != own && w > most {
			best, most = i, w
		}
	}
	return best
}

// wantedShards returns how many shards suit the number of entries.
func (l *layout[K, T]) wantedShards() int {
	switch n := l.entries.Load(); {
	case n >= splitAt:
		return manyShards
	case n < mergeAt:
		return 1
	default:
		return len(l.shards)
	}
}

// regrouped moves the entries into a layout of n shards. Every shard of l must be locked.
func (l *layout[K, T]) regrouped(sc scale, n int) *layout[K, T] {
	sizes := make([]int, n)
	l.each(func(e *Entry[K, T], _ *shard[K, T]) { sizes[shardOf(e.hash, n)]++ })
	next := newLayout[K, T](sc, sizes...)
	l.each(func(e *Entry[K, T], from *shard[K, T]) {
		to := &next.shards[shardOf(e.hash, n)]
		to.table.Load().insert(e)
		to.policy.adopt(e, &from.policy)
	})
	for i := range next.shards {
		next.weights[i].Store(next.shards[i].policy.weight())
	}
	next.entries.Store(l.entries.Load())
	next.bytes.Store(l.bytes.Load())
	return next
}

func (l *layout[K, T]) each(f func(*Entry[K, T], *shard[K, T])) {
	for i := range l.shards {
		s := &l.shards[i]
		for e := range s.policy.all {
			f(e, s)
		}
	}
}

func (l *layout[K, T]) lockAll() {
	for i := range l.shards {
		l.shards[i].mu.Lock()
	}
}

func (l *layout[K, T]) unlockAll() {
	for i := range l.shards {
		l.shards[i].mu.Unlock()
	}
}

// addCounts adds the shards' counts to stats. Every shard must be locked.
func (l *layout[K, T]) addCounts(stats Stats) Stats {
	for i := range l.shards {
		stats.Evictions += l.shards[i].evictions
		stats.Expirations += l.shards[i].expirations
		stats.Deletions += l.shards[i].deletions
	}
	return stats
}
