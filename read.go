package larder

import (
	"context"
	"errors"
	"slices"

	"github.com/larder/larder/internal/budget"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
)

// This file is the read path: copy, flight, Redis, slot, lease, load and fill.
// Single reads, batches, refreshes and warm-up all take it.

// maxReadBatch bounds the keys of one round trip to Redis.
const maxReadBatch = 1000

// Get returns the key's value from process memory, else Redis, else the loader.
// Concurrent callers, in this process and in others, share one load.
//
// It returns [ErrNotFound] if the key does not exist, or is not cached and there is no loader.
// If ctx ends first Get returns its error, and the load goes on for the other callers.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (V, error) {
	if ordinary(ctx) {
		if e := c.copies.Hit(key); e != nil {
			if c.clone == nil {
				return e.Item.value, nil
			}
			return c.handOut(e.Item.value, nil)
		}
	}
	l := [1]lookup[K, V]{{key: key}}
	c.read(ctx, l[:], c.defaultKind(), nil)
	return c.handOut(l[0].value, l[0].err)
}

// GetWith is [Cache.Get] with a loader for this call, for keys that are digests of what the loader needs:
// a search filter, or a secret token. Callers with equal keys share one result, so the key must determine it.
// load may still run after GetWith has returned, to refresh the value or because ctx ended. No timer runs it.
func (c *Cache[K, V]) GetWith(ctx context.Context, key K, load func(context.Context) (V, error)) (V, error) {
	if load == nil {
		var zero V
		return zero, c.wrap(errors.New("GetWith was given a nil loader"))
	}
	return c.handOut(c.readOne(ctx, key, flight.Load, load))
}

// Peek is [Cache.Get] without loading. It reports false for a key that is not cached, or is cached as absent.
//
// When Redis fails, a cache with a loader reports false. One without has nowhere else
// that the value could be found, so there Peek and Get return the failure.
func (c *Cache[K, V]) Peek(ctx context.Context, key K) (V, bool, error) {
	v, err := c.handOut(c.readOne(ctx, key, flight.Peek, nil))
	if isAbsence(err) {
		return v, false, nil
	}
	return v, err == nil, err
}

func (c *Cache[K, V]) readOne(ctx context.Context, key K, kind flight.Kind, load func(context.Context) (V, error)) (V, error) {
	if ordinary(ctx) {
		if e := c.copies.Hit(key); e != nil {
			return e.Item.value, nil
		}
	}
	l := [1]lookup[K, V]{{key: key}}
	c.read(ctx, l[:], kind, load)
	return l[0].value, l[0].err
}

func (c *Cache[K, V]) defaultKind() flight.Kind {
	if c.opts.hasLoader() {
		return flight.Load
	}
	return flight.Peek
}

// handOut gives a caller its own copy of a value.
func (c *Cache[K, V]) handOut(v V, err error) (V, error) {
	if err != nil || c.clone == nil {
		return v, err
	}
	v, err = c.clone(v)
	return v, c.wrap(err)
}

// reader is one call that the fast path could not answer.
type reader[V any] struct {
	scope
	ctx   context.Context
	kind  flight.Kind
	load  func(context.Context) (V, error) // GetWith's loader
	began clock.Time
	trail *trail // set at its first miss, if it is observed
	// hasCopy is set if memory has something for one of its keys, which StaleIfError might answer with.
	hasCopy bool
	// tagSeq is how many tag invalidations had been heard by then.
	tagSeq uint64
	// Counts for Stats, which are added at once so that the callers of a batch do not contend for each key.
	misses, coalesced uint64
}

// lookup is one key of such a call.
type lookup[K comparable, V any] struct {
	key    K
	flight *flightOf[K, V] // what the answer is still to come from

	value  V
	err    error
	loaded clock.Time
	from   Origin
	stale  bool
}

func (l *lookup[K, V]) answer(r *result[V], stale bool) {
	l.value, l.err, l.loaded, l.from, l.stale = r.value, r.err, r.loaded, r.from, stale
}

func (l *lookup[K, V]) answered() bool { return l.from != 0 || l.err != nil }

// read gives each lookup its result.
func (c *Cache[K, V]) read(ctx context.Context, lookups []lookup[K, V], kind flight.Kind, load func(context.Context) (V, error)) {
	r := reader[V]{scope: scopeOf(ctx), ctx: ctx, kind: kind, load: load}
	r.since = max(r.since, c.catchUp(ctx, r.parent))
	r.tagSeq = c.tagLog.Seq()

	for again := true; again; {
		r.began, r.misses, r.coalesced, again = clock.Now(), 0, 0, false
		var started []*flightOf[K, V]
		for i := range lookups {
			if l := &lookups[i]; !l.answered() && !c.answerFromMemory(&r, l) && c.board(&r, l) {
				started = append(started, l.flight)
			}
		}
		c.counters.localMisses.Add(r.misses)
		if r.coalesced > 0 {
			c.counters.coalesced.Add(r.coalesced)
		}
		if len(started) > 0 {
			c.launch(&r, started)
		}

		for i := range slices.Backward(lookups) { // Flights tend to end in order, so this way the caller sleeps once.
			l := &lookups[i]
			if f := l.flight; f != nil {
				if !c.await(&r, l) {
					*l, again = lookup[K, V]{key: l.key}, true
				}
				l.flight = nil
				c.recycle(f)
			}
		}
	}
	if r.trail != nil {
		endRead(r.trail, lookups)
	}
}

// launch reads Redis on the caller's own goroutine, since most flights end there and a handover costs more than
// all the rest. What follows may take long and serves other callers too, so it is the crew's.
func (c *Cache[K, V]) launch(r *reader[V], flights []*flightOf[K, V]) {
	j := job[K, V]{from: atStart, flights: flights}
	if c.opts.usesRedis() && len(flights) <= maxReadBatch && (c.opts.StaleIfError == 0 || !r.hasCopy) {
		if len(flights) == 1 && flights[0].Kind == flight.Load {
			j.flights, j.slot = c.readOrClaim(r, flights)
		} else {
			j.flights = c.readRedis(r.ctx, flights)
		}
		switch {
		case len(j.flights) == 0:
			return
		case j.slot != nil:
			j.from = atSlot
		case r.ctx.Err() == nil || holdsLease(j.flights[0].Task.errand): // Otherwise the read may have been cut short, and is made again.
			j.from = atMiss
		}
	}
	for _, f := range j.flights {
		f.Share()
	}
	c.crew.Go(j)
}

// job is work for the crew: flights, and the step that they have come to.
type job[K comparable, V any] struct {
	from    stage
	flights []*flightOf[K, V]
	slot    *budget.Slot
}

type stage uint8

const (
	atStart stage = iota
	atMiss
	atSlot
	atWakeUp // the flights are in Cache.woken
)

func (c *Cache[K, V]) run(j job[K, V]) {
	switch j.from {
	case atStart:
		c.fetch(j.flights)
	case atMiss:
		c.loadMissed(c.sortMisses(j.flights), true)
	case atSlot:
		c.leaseAndLoad(j.flights, j.slot)
	case atWakeUp:
		c.resume()
	}
}

// fetch takes flights of one call from a local miss to their results. Each step
// finishes the flights that it can, hands others to a wait, and passes on the rest.
func (c *Cache[K, V]) fetch(flights []*flightOf[K, V]) {
	for chunk := range slices.Chunk(flights, maxReadBatch) {
		c.loadMissed(c.sortMisses(c.readRedis(context.Background(), chunk)), len(flights) <= maxReadBatch)
	}
}

func (c *Cache[K, V]) loadMissed(flights []*flightOf[K, V], keepLast bool) {
	if len(flights) > 0 && !c.gather(flights) {
		c.dispatch(flights, keepLast)
	}
}

// dispatch loads flights in batches, each in a slot of its own. However many there are, they take
// one place in the queue. With keepLast, the last batch is loaded on this goroutine.
//
// The slot comes before the lease: a process that held a lease but could not load would stall the fleet.
// But while Redis is slower than the source, the slots would all be waiting for it, with the source idle.
func (c *Cache[K, V]) dispatch(flights []*flightOf[K, V], keepLast bool) {
	size := c.batchSize(flights[0])
	if flights[0].Kind == flight.Load && len(flights) <= maxReadBatch && c.pace.redisIsSlower() {
		flights = c.takeLeases(flights)
	}
	for len(flights) > 0 {
		slot, waited := c.takeSlot(flights)
		if slot == nil {
			return
		}
		if waited {
			awaitedFirst(flights)
		}
		n := min(size, len(flights))
		batch := flights[:n:n]
		if flights = flights[n:]; waited {
			batch = retain(batch, c.stillWanted)
		}
		if keepLast && len(flights) == 0 {
			c.leaseAndLoad(batch, slot)
		} else {
			c.crew.Go(job[K, V]{atSlot, batch, slot})
		}
	}
}

func (c *Cache[K, V]) leaseAndLoad(flights []*flightOf[K, V], slot *budget.Slot) {
	if flights = c.takeLeases(flights); len(flights) > 0 {
		c.load(flights, slot) // It ends with fill.
	} else {
		slot.Release()
	}
}
