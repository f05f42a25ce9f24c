package local

import (
	"sync"
	"sync/atomic"

	"github.com/larder/larder/internal/clock"
)

const (
	cacheLine = 64
	// shrinkFactor is how many times too large a table or sketch gets before it is shrunk.
	shrinkFactor = 8
	// expireBatch is how many groups of buckets are reclaimed under one hold of the mutex.
	expireBatch = 64
)

// usage is an amount of both things that the tier bounds.
type usage struct{ entries, bytes int64 }

// shard holds the entries of a range of hashes.
type shard[K comparable, T any] struct {
	table atomic.Pointer[table[K, T]]
	_     [cacheLine - 8]byte // Writers leave the readers' cache line alone.

	mu                                sync.Mutex // guards the fields below, and writing to the table
	unreported                        usage      // change that the layout's totals do not show yet
	evictions, expirations, deletions uint64
	policy                            policy[K, T]
	_                                 [cacheLine]byte
}

// init prepares an empty shard with room for n entries.
func (s *shard[K, T]) init(n int, sc scale) {
	s.table.Store(newTable[K, T](n))
	s.policy.init(n, sc)
}

// put reports whether the shard grew.
func (s *shard[K, T]) put(e *Entry[K, T]) bool {
	t := s.table.Load()
	if old := t.find(e.Key, e.hash); old != nil {
		growth := e.size() - old.size()
		s.unreported.bytes += growth
		s.policy.replace(old, e)
		t.replace(old, e)
		return growth > 0
	}
	s.unreported.entries++
	s.unreported.bytes += e.size()
	t.insert(e)
	s.policy.add(e)
	return true
}

func (s *shard[K, T]) remove(e *Entry[K, T]) {
	s.table.Load().replace(e, nil)
	s.policy.remove(e)
	s.unreported.entries--
	s.unreported.bytes -= e.size()
}

// evict removes one entry other than keep, and reports whether there was one.
func (s *shard[K, T]) evict(keep *Entry[K, T]) bool {
	e := s.policy.victim(keep)
	if e == nil {
		return false
	}
	s.remove(e)
	s.evictions++
	return true
}

// expire reclaims a batch of expired entries, and returns when to call it again.
func (s *shard[K, T]) expire(now clock.Time) clock.Time {
	t := s.table.Load()
	for i := 0; i < expireBatch && t.deadlines.earliest() <= now; i++ {
		t.expireGroup(now, func(e *Entry[K, T]) {
			s.remove(e)
			s.expirations++
		})
	}
	return t.deadlines.earliest()
}

// fit resizes what has become too small or far too large. Buckets have more slots than
// maxLoad, so there is always a free one for the next put.
func (s *shard[K, T]) fit() {
	n := s.policy.len()
	if t := s.table.Load(); misfit(n, t.room()) {
		s.table.Store(t.resized(n))
	}
	s.policy.fit()
}

// misfit leaves small sizes alone: shrinking them saves little, and would forget absent keys.
func misfit(n, room int) bool {
	const small = 16
	return n > room || max(n, small)*shrinkFactor < room
}
