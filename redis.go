package larder

import (
	"context"
	"fmt"
	"slices"

	"github.com/larder/larder/internal/budget"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
	"github.com/larder/larder/internal/observe"
	"github.com/larder/larder/internal/store"
)

// This file reads Redis for flights, and acts on what it finds: an entry, a lease, a lease's outcome or a failure.

// readRedis finishes the flights that Redis has an entry for, and returns the others.
func (c *Cache[K, V]) readRedis(ctx context.Context, flights []*flightOf[K, V]) []*flightOf[K, V] {
	if !c.opts.usesRedis() {
		return flights
	}
	now := clock.Now()
	for _, f := range flights {
		c.begin(f, now)
	}
	visitRedis(ctx, observe.Read, c.shelf.Read, flights, func(e *errand) bool { return !e.alone })

	return retain(flights, func(f *flightOf[K, V]) bool {
		e := f.Task.errand
		if !e.alone && f.Task.fallback.Load() != nil {
			f.Task.fallback.Store(nil)
		}
		// A caller who has given up does not stay to decode the rest of a batch.
		return e.State != store.Found || len(flights) > 1 && ctx.Err() != nil || !c.useEntry(f)
	})
}

// readOrClaim is readRedis of one flight. While Redis often misses, the lease is asked for in the same round trip.
// It returns a slot if it has won the lease with one in hand; see dispatch for when it needs none.
func (c *Cache[K, V]) readOrClaim(r *reader[V], one []*flightOf[K, V]) (missed []*flightOf[K, V], slot *budget.Slot) {
	e := one[0].Task.errand
	var spare *budget.Slot
	defer func() {
		if spare != slot {
			spare.Release()
		}
	}()
	if c.pace.oftenMisses() && r.parent == nil && c.shelf.TakesEager() {
		if e.Eager = c.pace.redisIsSlower(); !e.Eager && c.batchSize(one[0]) == 1 {
			spare = c.opts.Budget.slots.TrySpare()
			e.Eager = spare != nil
		}
	}
	missed = c.readRedis(r.ctx, one)
	if c.pace.noteRead(len(missed) > 0); len(missed) == 0 || !holdsLease(e) {
		return missed, nil
	}
	c.noteMiss(e)
	average(&c.pace.claim, clock.Now().Sub(r.began))
	return missed, spare
}

// sortMisses returns the flights that need a load. It finishes the others, or leaves them to wait for a lease.
func (c *Cache[K, V]) sortMisses(flights []*flightOf[K, V]) []*flightOf[K, V] {
	if !c.opts.usesRedis() {
		return flights
	}
	var waiting []*flightOf[K, V]
	defer func() { c.awaitLeases(waiting) }()
	return retain(flights, func(f *flightOf[K, V]) bool {
		e := f.Task.errand
		c.noteMiss(e)
		switch {
		case holdsLease(e):
		case e.State == store.Failed:
			c.goAlone(e)
		case e.Outcome.Kind != "":
			return c.shareOutcome(f)
		case e.Lease.Stamp != "" && !e.alone && (f.Kind != flight.Peek || e.Lease.ForSet):
			waiting = append(waiting, f)
			return false
		}
		return c.needsLoad(f)
	})
}

// useEntry finishes the flight with the entry that it found, if that will do. Otherwise it may serve as a fallback.
func (c *Cache[K, V]) useEntry(f *flightOf[K, V]) bool {
	e := f.Task.errand
	entry := e.Entry
	e.State, e.Entry = store.Missing, store.Entry{}

	// The entry may come from a build with a longer TTL than this one's.
	r := result[V]{from: FromRedis, recheck: true, fetched: f.Began(), tags: c.newTags(entry.Tags)}
	ttl, window := c.opts.TTL, c.opts.staleWindow()
	if entry.Absent {
		r.err, ttl, window = ErrNotFound, c.opts.NotFoundTTL, 0
	}
	r.life = life{loaded: entry.Loaded, took: entry.Took, expires: min(entry.Expires, entry.Loaded.Add(ttl))}
	if r.keepUntil = r.expires; window > 0 {
		r.keepUntil = min(entry.KeepUntil, entry.Loaded.Add(ttl+window))
	}

	if entry.Provisional {
		r.bound = r.keepUntil
	}

	enough := c.satisfies(f, &r.life)
	if !enough && (c.opts.StaleIfError == 0 || f.Kind == flight.Refresh) {
		return false
	}
	if !entry.Absent && c.decode(entry.Data, &r) != nil {
		e.Corrupt = true
		return false
	}
	if !enough {
		fallback := r
		c.stampTags(&fallback, f.Task.tagSeq)
		f.Task.fallback.Store(&fallback)
		return false
	}
	c.counters.redisHits.Add(1)
	f.Task.result = r
	c.finish(f, true)
	return true
}

func (c *Cache[K, V]) decode(data []byte, r *result[V]) (err error) {
	defer c.catchPanic(&err)
	if r.value, err = c.codec.Decode(data); err == nil {
		r.size = c.weigh(r.value)
	}
	return err
}

// noteMiss counts a flight's miss once, however often it reads Redis.
func (c *Cache[K, V]) noteMiss(e *errand) {
	if e.missed || e.State == store.Failed {
		return
	}
	e.missed = true
	c.counters.redisMisses.Add(1)
	if e.Corrupt {
		c.counters.corrupt.Add(1)
		c.log.Warn("larder: an entry in Redis is unreadable; treating it as a miss")
	}
}

// goAlone makes a flight go on without Redis, which has failed or must be bypassed.
func (c *Cache[K, V]) goAlone(e *errand) {
	if !e.alone && !e.Owed {
		c.counters.redisErrors.Add(1)
		if e.Refused {
			c.counters.refused.Add(1)
		}
		c.log.Warn("larder: Redis failed; going on without it", "error", e.Err)
	}
	e.alone = true
}

// needsLoad finishes a flight that missed and may not load, and otherwise reports true.
func (c *Cache[K, V]) needsLoad(f *flightOf[K, V]) bool {
	switch e := f.Task.errand; {
	case f.Kind != flight.Peek:
		f.Task.trail.noteWaiting(e, false)
		return true
	case e.State == store.Failed && !e.Owed && !c.opts.hasLoader():
		c.fail(f, fmt.Errorf("reading from Redis: %w", e.Err))
	default:
		f.Task.result.err = ErrNotFound
		c.finish(f, false)
	}
	return false
}

// shareOutcome acts on the end of a lease that left no entry. It reports whether the flight needs a load.
func (c *Cache[K, V]) shareOutcome(f *flightOf[K, V]) bool {
	switch e := f.Task.errand; e.Outcome.Kind {
	case store.LoadFailed:
		c.fail(f, fmt.Errorf("the load that this read waited for failed: %q", e.Outcome.Message))
	case store.NotFound:
		f.Task.result.err = ErrNotFound
		c.finish(f, true) // Keeping it removes any stale copy.
	default:
		e.alone = true
		return c.needsLoad(f)
	}
	return false
}

func ticketsOf[K comparable, V any](flights []*flightOf[K, V], want func(*errand) bool) []*store.Ticket {
	var tickets []*store.Ticket
	for _, f := range flights {
		if e := f.Task.errand; e != nil && want(e) {
			tickets = append(tickets, &e.Ticket)
		}
	}
	return tickets
}

// visitRedis runs one of the shelf's methods on the flights that want it, as a step. It reports whether any did.
func visitRedis[K comparable, V any](ctx context.Context, name observe.Step, visit func(context.Context, []*store.Ticket),
	flights []*flightOf[K, V], want func(*errand) bool,
) bool {
	tickets := ticketsOf(flights, want)
	if len(tickets) == 0 {
		return false
	}
	if len(tickets) < len(flights) {
		flights = retain(slices.Clone(flights), func(f *flightOf[K, V]) bool { return f.Task.errand != nil && want(f.Task.errand) })
	}
	s := beginStep(name, flights)
	visit(ctx, tickets)
	endVisit(s, tickets)
	return true
}
