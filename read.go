package larder

import (
	"context"
	"slices"

	"github.com/larder/larder/internal/budget"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
)

// This file is the read path, from top to bottom. Single reads, batches, refreshes and warm-up all take it.
//
//	Step               Begins in      Details in
//	copy               Get, read      lookup.go, copies.go
//	flight             boardAll       lookup.go, flights.go
//	Redis              launch, fetch  redis.go
//	slot               dispatch       slots.go, gather.go
//	lease, load, fill  leaseAndLoad   lease.go, load.go, fill.go
//
// From Redis on, each step finishes the flights that it can, parks those that must wait, and passes on the rest.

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

// read gives each lookup its result: from its copy, or else from a flight that it joins or starts.
// It goes round again for a lookup whose flight brought a value that this caller may not have.
func (c *Cache[K, V]) read(ctx context.Context, lookups []lookup[K, V], kind flight.Kind, load func(context.Context) (V, error)) {
	r := reader[V]{scope: scopeOf(ctx), ctx: ctx, kind: kind, load: load}
	r.since = max(r.since, c.catchUp(ctx, r.parent))
	r.tagSeq = c.tagLog.Seq()

	for again := true; again; {
		r.began, again = clock.Now(), false
		if started := c.boardAll(&r, lookups); len(started) > 0 {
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

// boardAll answers the lookups that have copies, and gives the rest flights. It returns those that the caller must run.
func (c *Cache[K, V]) boardAll(r *reader[V], lookups []lookup[K, V]) (started []*flightOf[K, V]) {
	unwinding := true
	defer func() {
		if unwinding { // The user's code panicked at a later key, and others may be waiting for the earlier ones.
			c.handOver(job[K, V]{stage: atRedis, flights: started})
		}
	}()
	r.misses, r.coalesced = 0, 0
	for i := range lookups {
		if l := &lookups[i]; !l.answered() && !c.answerFromMemory(r, l) && c.board(r, l) {
			started = append(started, l.flight)
		}
	}
	unwinding = false
	c.counters.localMisses.Add(r.misses)
	if r.coalesced > 0 {
		c.counters.coalesced.Add(r.coalesced)
	}
	return started
}

// launch runs the flights that a caller has started. The caller reads Redis itself if it can, since most flights end
// there and a handover costs more than all the rest. What follows serves other callers too, so it goes to the crew: see job.go.
func (c *Cache[K, V]) launch(r *reader[V], flights []*flightOf[K, V]) {
	next := job[K, V]{stage: atRedis, flights: flights}
	hasFallback := c.opts.StaleIfError > 0 && r.hasCopy // Then the caller must be free to leave at SoftTimeout.
	if c.opts.usesRedis() && len(flights) <= maxReadBatch && !hasFallback {
		next = c.fetchAsCaller(r, flights)
	}
	c.handOver(next)
}

// fetchAsCaller reads Redis under the caller's context, and returns what is left for the crew.
func (c *Cache[K, V]) fetchAsCaller(r *reader[V], flights []*flightOf[K, V]) job[K, V] {
	var slot *budget.Slot
	unwinding := flights
	defer func() { c.failUnfinished(unwinding) }()
	if len(flights) == 1 && flights[0].Kind == flight.Load {
		flights, slot = c.readOrClaim(r, flights)
	} else {
		flights = c.readRedis(r.ctx, flights)
	}
	switch unwinding = nil; {
	case len(flights) == 0:
		return job[K, V]{}
	case slot != nil:
		return job[K, V]{stage: atLease, flights: flights, slot: slot}
	case r.ctx.Err() == nil || holdsLease(flights[0].Task.errand):
		return job[K, V]{stage: atMiss, flights: flights}
	}
	return job[K, V]{stage: atRedis, flights: flights} // The caller's context may have cut the read short.
}

// fetch reads Redis on the crew's goroutine, and loads what it lacks.
func (c *Cache[K, V]) fetch(flights []*flightOf[K, V]) {
	for chunk := range slices.Chunk(flights, maxReadBatch) {
		missed := c.readRedis(context.Background(), chunk)
		c.loadMissed(c.sortMisses(missed), len(flights) <= maxReadBatch)
	}
}

// loadMissed sends flights to the source, with those of other calls if LoadMany can serve them together.
func (c *Cache[K, V]) loadMissed(flights []*flightOf[K, V], keepLast bool) {
	if len(flights) > 0 && !c.gather(flights) {
		c.dispatch(flights, keepLast)
	}
}

// dispatch loads flights in batches, each in a slot of its own. However many there are, they take
// one place in the queue. With keepLast, the last batch is loaded on this goroutine.
//
// The slot comes before the lease: a process that held a lease but could not load would stall the fleet.
// While Redis is slower than the source the order is reversed, or every slot would wait for it with the source idle.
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
			c.crew.Go(job[K, V]{stage: atLease, flights: batch, slot: slot})
		}
	}
}

// leaseAndLoad loads the flights that win their leases or need none, and then fills Redis and process memory.
func (c *Cache[K, V]) leaseAndLoad(flights []*flightOf[K, V], slot *budget.Slot) {
	if flights = c.takeLeases(flights); len(flights) > 0 {
		c.load(flights, slot) // It calls fill, even if the loader panics or never returns.
	} else {
		slot.Release()
	}
}
