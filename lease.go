package larder

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
	"github.com/larder/larder/internal/observe"
	"github.com/larder/larder/internal/store"
)

// This file takes leases, and waits for those of other processes. A flight that waits is parked,
// with no goroutine, and those that wake together read Redis together.

const (
	// A waiter is woken by a message. It also polls, in case that is lost or the holder is dead.
	firstPoll = 100 * time.Millisecond
	lastPoll  = 400 * time.Millisecond

	// A key that is invalidated faster than it loads is never filled, and its waiters would take the lease in turn.
	// So after minPatience leases and minWait, each further lease gives a waiter one chance in impatience to load alone.
	minPatience = 3
	minWait     = 250 * time.Millisecond
	impatience  = 4
)

// woken holds the flights that are to read Redis again.
type woken[K comparable, V any] struct {
	mu       sync.Mutex // guards the fields below
	flights  []*flightOf[K, V]
	resuming bool
}

// takeLeases returns the flights that are to load now: those that won their lease, or need none.
func (c *Cache[K, V]) takeLeases(flights []*flightOf[K, V]) []*flightOf[K, V] {
	if c.closed() {
		return retain(flights, c.stillWanted)
	}
	if !c.opts.usesRedis() {
		return retain(flights, c.stillNeeded)
	}
	for _, f := range flights {
		f.Task.errand.alone = f.Task.errand.alone || f.Task.passive
	}
	if began := clock.Now(); visitRedis(context.Background(), observe.Lease, c.shelf.Claim, flights, needsLease) {
		average(&c.pace.claim, clock.Now().Sub(began))
	}

	var waiting []*flightOf[K, V]
	defer func() { c.awaitLeases(waiting) }()
	return retain(flights, func(f *flightOf[K, V]) bool {
		switch e := f.Task.errand; {
		case !needsLease(e):
		case e.State == store.Failed:
			c.goAlone(e)
		default:
			waiting = append(waiting, f)
			return false
		}
		return true
	})
}

// stillNeeded stands in for the lease when values stay in the process: it keeps a refresh and a load from both running.
func (c *Cache[K, V]) stillNeeded(f *flightOf[K, V]) bool {
	if f.Kind != flight.Refresh || f.Open(func() bool { return c.superseded(f) }) {
		return true
	}
	f.Task.result.err = errNotNeeded
	c.finish(f, false)
	return false
}

// holdsLease is false for a nil errand, which is that of a cache whose values stay out of Redis.
func holdsLease(e *errand) bool { return e != nil && e.State == store.Won }

func needsLease(e *errand) bool { return !e.alone && !holdsLease(e) }

// awaitLeases parks the flights until the leases that they have met end.
func (c *Cache[K, V]) awaitLeases(flights []*flightOf[K, V]) {
	unwatched := ticketsOf(flights, func(e *errand) bool { return e.State != store.Changed && !e.Lease.Watched })
	if len(unwatched) > 0 {
		c.shelf.Watch(context.Background(), unwatched)
	}
	for _, f := range flights {
		e := f.Task.errand
		c.noteWait(f)
		if e.State == store.Failed {
			c.goAlone(e)
		}
		switch left := c.waitLeft(f); {
		case !c.stillWanted(f):
		case left <= 0:
			c.fail(f, fmt.Errorf("another process's load outlasted LoadTimeout (%v): %w", c.opts.LoadTimeout, context.DeadlineExceeded))
		case e.alone || e.State == store.Changed:
			c.wake(f)
		default:
			e.poll = clock.Backoff(e.poll, firstPoll, lastPoll)
			e.timer = time.AfterFunc(min(jitter(e.poll), left), f.Wake)
			f.Park()
		}
	}
}

// noteWait counts the leases that the flight has waited for, and decides when it is to load alone.
func (c *Cache[K, V]) noteWait(f *flightOf[K, V]) {
	e := f.Task.errand
	if e.Lease.Stamp != "" && c.mayWaitForItself(f) {
		e.alone = true
	}
	if e.Lease.Stamp == "" || e.Lease.Stamp == e.awaited {
		return
	}
	e.awaited = e.Lease.Stamp
	f.Task.trail.noteWaiting(e, true)
	if e.waits++; e.waits == 1 {
		c.counters.leaseWaits.Add(1)
	}
	if e.waits > minPatience && clock.Now().Sub(f.Task.created) > minWait && rand.N(impatience) == 0 {
		e.alone = true
	}
}

// mayWaitForItself reports whether a batch waits for the flight. The lease's holder may be another process's
// batch, which waits for one of this one's keys. Across caches that is rare, so there it takes a long wait.
func (c *Cache[K, V]) mayWaitForItself(f *flightOf[K, V]) bool {
	return slices.ContainsFunc(withAncestors(f.Task.dependents.appendTo(nil)), func(s *loadScope) bool {
		return s.work.isBatch() && (s.work.belongsTo(c) || clock.Now().Sub(f.Task.created) > c.opts.LoadTimeout/4)
	})
}

// wake takes over a flight that is no longer parked. It may be called under the key's lock.
func (c *Cache[K, V]) wake(f *flightOf[K, V]) {
	if timer := f.Task.errand.timer; timer != nil {
		timer.Stop()
	}
	w := &c.woken
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.flights = append(w.flights, f); !w.resuming {
		w.resuming = true
		c.crew.Go(job[K, V]{stage: atWakeUp})
	}
}

// resume runs until no flight is woken.
func (c *Cache[K, V]) resume() {
	for w := &c.woken; ; {
		w.mu.Lock()
		n := min(len(w.flights), maxReadBatch)
		flights := w.flights[:n:n]
		if w.flights, w.resuming = w.flights[n:], n > 0; len(w.flights) == 0 {
			w.flights = nil
		}
		w.mu.Unlock()
		if n == 0 {
			return
		}
		for _, f := range c.sortMisses(c.readRedis(context.Background(), retain(flights, c.stillWanted))) {
			go c.loadMissed([]*flightOf[K, V]{f}, true)
		}
	}
}
