package flight

import (
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/larder/larder/internal/clock"
)

const (
	shardCount = 16
	// MaxPerKey caps the Load flights that run for one key. Each invalidation
	// detaches one, so a much-invalidated key could otherwise take every load slot.
	MaxPerKey = 3
)

// Table holds a cache's flights.
type Table[K comparable, T any] struct {
	seed   maphash.Seed
	used   atomic.Bool
	shards [shardCount]shard[K, T]
}

type shard[K comparable, T any] struct {
	mu      sync.Mutex // guards the fields below, and is held while the key's copy is stored or dropped
	flights map[K]*Flight[K, T]
	closed  bool
	wake    func(*Flight[K, T])
	_       [32]byte // a cache line each
}

// Role is the part that Start gave its caller.
type Role uint8

// The roles.
const (
	None    Role = iota // there is no flight: the table is closed, or the copy has arrived
	Joined              // another caller's flight
	Started             // a new flight, which the caller must run
	Queued              // a new flight, which a later Finish hands out to be run
)

// NewTable returns an empty table. It calls wake, under the key's lock, for a flight whose Park is over.
func NewTable[K comparable, T any](wake func(*Flight[K, T])) *Table[K, T] {
	t := &Table[K, T]{seed: maphash.MakeSeed()}
	for i := range t.shards {
		t.shards[i].wake = wake
	}
	return t
}

func (t *Table[K, T]) shardOf(key K) *shard[K, T] {
	return &t.shards[maphash.Comparable(t.seed, key)%shardCount]
}

// Join adds the caller to an attached flight of the key that began after since. It returns nil if there is none.
func (t *Table[K, T]) Join(key K, kind Kind, since clock.Time) *Flight[K, T] {
	s := t.shardOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	f, _ := join(s.flights[key], kind, since)
	return f
}

func join[K comparable, T any](f *Flight[K, T], kind Kind, since clock.Time) (joined *Flight[K, T], running int) {
	for ; f != nil && kind != Set; f = f.next {
		if f.joinedAs() != kind {
			continue
		}
		if f.queued && since != clock.Never || !f.detached && f.Began() > since {
			f.waiters++
			f.share()
			return f, 0
		}
		running++
	}
	return nil, running
}

// Loading reports whether the key has an attached Load or Refresh.
func (t *Table[K, T]) Loading(key K) bool {
	return t.Any(key, func(f *Flight[K, T]) bool { return f.Kind == Load || f.Kind == Refresh })
}

// Start is Join that otherwise adds fresh, whose Key, Kind and Task are set and which has begun.
//
// With since at clock.Never it always starts at once, since the flights that it would queue behind may be waiting for it.
//
// Before adding, it asks arrived whether the caller's copy is there after all. Without that:
// the caller misses, a flight stores the copy and finishes, and the caller loads again.
func (t *Table[K, T]) Start(fresh *Flight[K, T], since clock.Time, arrived func() bool) (*Flight[K, T], Role) {
	if !t.used.Load() {
		t.used.Store(true)
	}
	s := t.shardOf(fresh.Key)
	s.mu.Lock()
	defer s.mu.Unlock()

	head := s.flights[fresh.Key]
	joined, running := join(head, fresh.Kind, since)
	if joined != nil {
		return joined, Joined
	}
	if s.closed || arrived() {
		return nil, None
	}

	fresh.shard, fresh.next, fresh.waiters = s, head, 1
	fresh.queued = fresh.Kind == Load && running >= MaxPerKey && since != clock.Never
	if fresh.queued || !fresh.Private {
		fresh.share()
	}
	if s.flights == nil {
		s.flights = map[K]*Flight[K, T]{}
	}
	s.flights[fresh.Key] = fresh
	if fresh.queued {
		return fresh, Queued
	}
	return fresh, Started
}

// Finish removes f and releases its callers. If f is still attached it first calls keep.
// If it returns a flight, that one's turn has come, and the caller must run it.
func (t *Table[K, T]) Finish(f *Flight[K, T], keep func()) (turn *Flight[K, T]) {
	s := f.shard
	s.mu.Lock()
	if !f.detached {
		keep()
	}
	head, running := s.flights[f.Key], 0
	for link := &head; *link != nil; {
		other := *link
		if other == f {
			*link = f.next
			continue
		}
		if other.queued {
			turn = other
		} else if other.joinedAs() == Load {
			running++
		}
		link = &other.next
	}
	if turn != nil && running < MaxPerKey {
		turn.queued = false
		turn.Begin(clock.Now())
	} else {
		turn = nil
	}
	if head == nil {
		delete(s.flights, f.Key)
	} else {
		s.flights[f.Key] = head
	}
	f.next = nil
	s.mu.Unlock()

	if f.done != nil {
		close(f.done)
	}
	return turn
}

// Unused reports that no flight has ever started, so that there is none to invalidate.
func (t *Table[K, T]) Unused() bool { return !t.used.Load() }

// Invalidate detaches the key's flights and calls change, which drops or replaces its copy.
func (t *Table[K, T]) Invalidate(key K, change func()) {
	s := t.shardOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	for f := s.flights[key]; f != nil; f = f.next {
		f.invalidate()
	}
	change()
}

// InvalidateTogether is Invalidate of several keys in one instant. Between
// separate ones, the loader of one key could start and read the old copy of another.
func (t *Table[K, T]) InvalidateTogether(keys []K, drop func(K)) {
	t.lockAll()
	defer t.unlockAll()
	for _, key := range keys {
		for f := t.shardOf(key).flights[key]; f != nil; f = f.next {
			f.invalidate()
		}
		drop(key)
	}
}

// Any reports whether the key has an attached flight for which match, which runs under the key's lock, is true.
func (t *Table[K, T]) Any(key K, match func(*Flight[K, T]) bool) bool {
	s := t.shardOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	for f := s.flights[key]; f != nil; f = f.next {
		if !f.detached && match(f) {
			return true
		}
	}
	return false
}

// Wake wakes the key's flights.
func (t *Table[K, T]) Wake(key K) {
	s := t.shardOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	for f := s.flights[key]; f != nil; f = f.next {
		f.poke()
	}
}

// InvalidateAll detaches every flight and calls dropAll, in one instant.
func (t *Table[K, T]) InvalidateAll(dropAll func()) {
	t.lockAll()
	defer t.unlockAll()
	for i := range t.shards {
		t.shards[i].eachFlight((*Flight[K, T]).invalidate)
	}
	dropAll()
}

// InvalidateIf is InvalidateAll for the flights that match.
func (t *Table[K, T]) InvalidateIf(match func(*Flight[K, T]) bool, drop func()) {
	t.lockAll()
	defer t.unlockAll()
	for i := range t.shards {
		t.shards[i].eachFlight(func(f *Flight[K, T]) {
			if !f.detached && match(f) {
				f.invalidate()
			}
		})
	}
	drop()
}

func (t *Table[K, T]) lockAll() {
	for i := range t.shards {
		t.shards[i].mu.Lock()
	}
}

func (t *Table[K, T]) unlockAll() {
	for i := range t.shards {
		t.shards[i].mu.Unlock()
	}
}

// Close refuses new flights, wakes the parked ones, and waits until those that exist have finished.
func (t *Table[K, T]) Close() {
	var flights []*Flight[K, T]
	t.eachShard(func(s *shard[K, T]) {
		s.closed = true
		s.eachFlight(func(f *Flight[K, T]) {
			flights = append(flights, f)
			f.share()
			f.poke()
		})
	})
	for _, f := range flights {
		<-f.done
	}
}

func (t *Table[K, T]) eachShard(visit func(*shard[K, T])) {
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.Lock()
		visit(s)
		s.mu.Unlock()
	}
}

func (s *shard[K, T]) eachFlight(visit func(*Flight[K, T])) {
	for _, f := range s.flights {
		for ; f != nil; f = f.next {
			visit(f)
		}
	}
}
