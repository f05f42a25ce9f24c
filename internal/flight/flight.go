// Package flight tracks the fetches that a process's callers share.
//
// A flight is attached when it starts: callers may join it and its result may be kept.
// An invalidation detaches it: those already waiting get its result, and nobody else does.
// Keeping a result and invalidating take the same lock, so one always sees the other.
package flight

import (
	"context"
	"sync/atomic"

	"github.com/larder/larder/internal/clock"
)

// Kind says what a flight may do. Callers join only flights of the kind that they would start.
type Kind uint8

// The kinds of flight.
const (
	Load    Kind = iota // reads Redis, then the source
	Passive             // a Load that stores nothing
	Refresh             // a Load that nobody waits for
	Peek                // reads Redis only
	Set                 // writes; it is never joined
)

// Flight is one fetch of a key. T is the state of whoever runs it, result included.
type Flight[K comparable, T any] struct {
	Key  K
	Kind Kind
	Task T
	// Private is set by a starter who may run the flight to its end itself. It must call Share before anyone else runs it.
	Private bool

	// done is nil while only its starter knows the flight. It is made under the shard's mutex.
	done  chan struct{}
	began atomic.Int64

	// The shard's mutex guards the rest.
	shard         *shard[K, T]
	next          *Flight[K, T] // the key's next older flight
	waiters       int
	detached      bool
	parked, poked bool
	open          bool // a Refresh that callers join as if it were a Load
	queued        bool // waiting for its turn; it has read nothing yet
}

// Share lets others wait for a Private flight, or run it.
func (f *Flight[K, T]) Share() {
	if f.Private {
		f.shard.mu.Lock()
		defer f.shard.mu.Unlock()
		f.share()
	}
}

func (f *Flight[K, T]) share() {
	if f.done == nil {
		f.done = make(chan struct{})
	}
}

// Unshared tells the starter, who has either finished the flight or shared it, that nobody else holds it.
func (f *Flight[K, T]) Unshared() bool { return f.done == nil }

// Wait returns nil when the result is ready. If ctx ends first, the caller leaves the flight.
func (f *Flight[K, T]) Wait(ctx context.Context) error {
	if f.Unshared() {
		return nil
	}
	select {
	case <-f.done: // This takes no lock.
		return nil
	default:
	}
	if ctx.Done() == nil {
		<-f.done // Far cheaper than a select.
		return nil
	}
	select {
	case <-f.done:
		return nil
	case <-ctx.Done():
		f.Leave()
		return ctx.Err()
	}
}

// Done is closed when the result is ready.
func (f *Flight[K, T]) Done() <-chan struct{} { return f.done }

// Detached reports whether the key has been invalidated during the flight.
func (f *Flight[K, T]) Detached() bool {
	f.shard.mu.Lock()
	defer f.shard.mu.Unlock()
	return f.detached
}

// Open lets callers join a Refresh that is about to load. It is false, and the refresh
// is not needed, if the key was invalidated, another flight is loading it, or superseded says so.
func (f *Flight[K, T]) Open(superseded func() bool) bool {
	f.shard.mu.Lock()
	defer f.shard.mu.Unlock()
	for other := f.shard.flights[f.Key]; other != nil; other = other.next {
		if other.Kind == Load && !other.detached {
			return false
		}
	}
	f.open = !f.detached && !superseded()
	return f.open
}

// joinedAs is the kind of read that may join the flight.
func (f *Flight[K, T]) joinedAs() Kind {
	if f.open {
		return Load
	}
	return f.Kind
}

// Begin records that whatever the flight returns will have been read after this moment.
func (f *Flight[K, T]) Begin(now clock.Time) { f.began.Store(int64(now)) }

// Began returns the moment last given to Begin.
func (f *Flight[K, T]) Began() clock.Time { return clock.Time(f.began.Load()) }

// Park leaves the flight to the table, which passes it to its wake function after the
// next invalidation or Wake of the key. If there has been one since the last Park, that is now.
func (f *Flight[K, T]) Park() {
	f.shard.mu.Lock()
	defer f.shard.mu.Unlock()
	if f.parked = true; f.poked {
		f.poke()
	}
}

// Wake ends the flight's present or next Park.
func (f *Flight[K, T]) Wake() {
	f.shard.mu.Lock()
	defer f.shard.mu.Unlock()
	f.poke()
}

// Blockers returns f and, if it waits for its turn, the flights that are ahead of it.
func (f *Flight[K, T]) Blockers() []*Flight[K, T] {
	f.shard.mu.Lock()
	defer f.shard.mu.Unlock()
	blockers := []*Flight[K, T]{f}
	for other := f.next; f.queued && other != nil; other = other.next {
		other.share()
		blockers = append(blockers, other)
	}
	return blockers
}

// Leave records that a caller has stopped waiting.
func (f *Flight[K, T]) Leave() {
	f.shard.mu.Lock()
	defer f.shard.mu.Unlock()
	f.waiters--
}

// Abandon detaches the flight if nobody waits for it, and reports whether it did.
func (f *Flight[K, T]) Abandon() bool {
	f.shard.mu.Lock()
	defer f.shard.mu.Unlock()
	if f.waiters == 0 {
		f.detached = true
	}
	return f.waiters == 0
}

func (f *Flight[K, T]) invalidate() {
	if !f.queued {
		f.detached = true
		f.poke()
	}
}

func (f *Flight[K, T]) poke() {
	if f.poked = !f.parked; f.parked {
		f.parked = false
		f.shard.wake(f)
	}
}
