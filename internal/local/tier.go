// Package local is the cache's tier in process memory: a hash table that is read without
// locks, bounded by W-TinyLFU.
//
// Writers do the upkeep themselves, under their shard's mutex. The only other work is done by
// a timer that reclaims expired entries.
package local

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/larder/larder/internal/clock"
)

// Tier holds items by key. It is safe for concurrent use.
type Tier[K comparable, T any] struct {
	layout   atomic.Pointer[layout[K, T]]
	horizon  atomic.Int64
	gen      atomic.Uint32
	hasher   hasher[K]
	clock    clock.Cached // also counts the hits
	scale    scale
	overhead int64 // of a longEntry
	alarm    alarm

	mu      sync.Mutex // guards retired, and writing layout and gen; taken before any shard's
	retired Stats      // what earlier layouts counted
}

// Stats counts what a Tier has done, and what it holds.
type Stats struct {
	Hits, Evictions, Expirations uint64
	Deletions                    uint64 // by Delete or Clear
	Entries                      int
	Bytes                        int64 // with the tier's own overhead for each entry
}

// New returns an empty Tier. The bounds must not be negative.
func New[K comparable, T any](c Config) *Tier[K, T] {
	t := &Tier[K, T]{hasher: newHasher[K](), scale: newScale(c), overhead: longOverhead[K, T]()}
	t.layout.Store(newLayout[K, T](t.scale, 0))
	t.horizon.Store(int64(clock.Never))
	t.gen.Store(1)
	t.clock.Init()
	t.alarm.due.Store(int64(clock.Never))
	t.alarm.ring = t.reclaim
	return t
}

// Hit returns k's entry and counts a hit, if the entry bears the present generation and
// neither its until nor the horizon has come. Otherwise it returns nil and counts nothing.
// It takes no lock, allocates nothing and wakes no goroutine.
func (t *Tier[K, T]) Hit(k K) *Entry[K, T] {
	// The usual case of Find is spelled out, and so is Touch. Neither can be inlined, and the
	// calls keep the processor from overlapping one read's cache misses with the next one's.
	var hash uint32
	switch {
	case t.hasher.isWord(k):
		hash = t.hasher.word(k)
	case t.hasher.isString(k):
		hash = uint32(t.hasher.text(asString(&k), 0))
	case t.hasher.pieces != nil:
		hash = t.hasher.fields(t.hasher.pieces, unsafe.Pointer(&k)) //nolint:gosec // The pieces are K's own.
	default:
		hash = t.hasher.hash(k)
	}
	// The horizon is read first. A later one may be owed to a heartbeat that followed this entry's removal.
	horizon := clock.Time(t.horizon.Load())
	table := t.layout.Load().tableOf(hash)
	e := table.guess(hash)
	if e == nil || e.Key != k {
		if e = table.find(k, hash); e == nil {
			return nil
		}
	}
	if e.state.Load()>>genShift != t.gen.Load() || !t.clock.Before(min(e.until, horizon)) {
		return nil
	}
	e.noteHit()
	if t.clock.Count() {
		t.clock.Correct()
	}
	return e
}

// Find returns k's entry, however old or doubted, or nil. It takes no lock and counts nothing.
func (t *Tier[K, T]) Find(k K) *Entry[K, T] {
	hash := t.hasher.hash(k)
	return t.layout.Load().tableOf(hash).find(k, hash)
}

// Touch counts a hit on an entry that Find returned.
func (t *Tier[K, T]) Touch(e *Entry[K, T]) {
	e.noteHit()
	if t.clock.Count() {
		t.clock.Correct()
	}
}

// Put inserts or replaces k's entry, and evicts others as the bounds require. An entry larger
// than MaxBytes is refused, and the one it would have replaced is removed.
//
// Size is the heap bytes held behind k and item. Hit returns the entry before until, while gen
// is the tier's generation. The entry is reclaimed within a second after expires.
func (t *Tier[K, T]) Put(k K, item T, size int64, until, expires clock.Time, gen uint32) {
	t.put(newEntry[K, T](size, t.overhead, until, expires, gen), k, item, expires)
}

// PutTagged is Put of an entry with tags.
func (t *Tier[K, T]) PutTagged(k K, item T, size int64, until, expires clock.Time, gen uint32, tags *Tags) {
	t.put(newTaggedEntry[K, T](size, t.overhead, until, expires, gen, tags), k, item, expires)
}

func (t *Tier[K, T]) put(e *Entry[K, T], k K, item T, expires clock.Time) {
	e.Key, e.Item, e.hash = k, item, t.hasher.hash(k)
	if e.size() > t.scale.limit.bytes {
		t.Delete(k)
		return
	}

	l, i := t.lockFor(e.hash)
	s := &l.shards[i]
	grew := !l.closed && s.put(e)
	if grew {
		t.evictNearby(l, s, e)
	}
	l.unlock(i)
	if grew {
		t.evictAnywhere(e)
	}
	t.alarm.cover(expires)
	t.tidy()
}

// Delete removes k's entry. The key keeps its popularity.
func (t *Tier[K, T]) Delete(k K) {
	hash := t.hasher.hash(k)
	l, i := t.lockFor(hash)
	s := &l.shards[i]
	e := s.table.Load().find(k, hash)
	if e != nil {
		s.remove(e)
		s.deletions++
	}
	l.unlock(i)
	if e != nil {
		t.tidy()
	}
}

// Clear removes every entry, in a time that does not depend on their number.
func (t *Tier[K, T]) Clear() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.clear(false)
}

// Close removes every entry and stops the timers. Later Puts are ignored.
func (t *Tier[K, T]) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.clear(true)
	t.alarm.close()
	t.clock.Stop()
}

// SetHorizon sets the time from which Hit returns nothing. It starts at clock.Never.
func (t *Tier[K, T]) SetHorizon(h clock.Time) { t.horizon.Store(int64(h)) }

// Generation returns the stamp that Hit accepts. It is never 0.
func (t *Tier[K, T]) Generation() uint32 { return t.gen.Load() }

// Doubt begins a new generation, so Hit passes over every entry until it is confirmed.
func (t *Tier[K, T]) Doubt() {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := t.gen.Load() + 1
	if next > maxGen {
		t.clear(false) // Or an old stamp would come round again.
		next = 1
	}
	t.gen.Store(next)
}

// Stats returns the counts so far.
func (t *Tier[K, T]) Stats() Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.layout.Load()
	l.lockAll()
	defer l.unlockAll()
	stats, used := l.addCounts(t.retired), l.used()
	stats.Hits, stats.Entries, stats.Bytes = t.clock.Reads(), int(used.entries), used.bytes
	return stats
}

// lock locks shard i of l, or returns nil if l is no longer the tier's layout.
func (t *Tier[K, T]) lock(l *layout[K, T], i int) *shard[K, T] {
	s := &l.shards[i]
	s.mu.Lock()
	if t.layout.Load() != l {
		s.mu.Unlock()
		return nil
	}
	return s
}

// lockFor locks the shard that a hash belongs to.
func (t *Tier[K, T]) lockFor(hash uint32) (*layout[K, T], int) {
	for {
		l := t.layout.Load()
		if i := shardOf(hash, len(l.shards)); t.lock(l, i) != nil {
			return l, i
		}
	}
}

// succeed replaces the layout while no writer is in it. The caller holds t.mu.
func (t *Tier[K, T]) succeed(next func(*layout[K, T]) *layout[K, T]) {
	l := t.layout.Load()
	l.lockAll()
	defer l.unlockAll()
	t.retired = l.addCounts(t.retired)
	t.layout.Store(next(l))
}

func (t *Tier[K, T]) clear(closing bool) {
	t.succeed(func(l *layout[K, T]) *layout[K, T] {
		next := newLayout[K, T](t.scale, 0)
		t.retired.Deletions += uint64(l.used().entries) //nolint:gosec // It is a count.
		next.closed = closing || l.closed
		return next
	})
	t.alarm.cancelIf(t.empty)
}

func (t *Tier[K, T]) empty() bool { return t.layout.Load().entries.Load() == 0 }

// tidy follows a change in the number of entries.
func (t *Tier[K, T]) tidy() {
	if t.empty() {
		t.alarm.cancelIf(t.empty)
	}
	if l := t.layout.Load(); l.wantedShards() != len(l.shards) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if n := l.wantedShards(); t.layout.Load() == l && n != len(l.shards) {
			t.succeed(func(l *layout[K, T]) *layout[K, T] { return l.regrouped(t.scale, n) })
		}
	}
}
