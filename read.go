package larder

import (
	"context"
	"errors"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
)

// Get returns the key's value from process memory, else Redis, else the loader.
// Concurrent callers, in this process and in others, share one load.
//
// It returns [ErrNotFound] if the key does not exist, or is not cached and there is no loader.
// If ctx ends first Get returns its error, and the load goes on for the other callers.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (V, error) {
	if !underLoader(ctx) {
		if e := c.copies.Hit(key); e != nil {
			if c.clone == nil {
				return e.Item.value, nil
			}
			return c.handOut(result[V]{value: e.Item.value})
		}
	}
	if c.opts.Load == nil {
		return c.handOut(c.read(ctx, key, flight.Peek, nil))
	}
	return c.handOut(c.read(ctx, key, flight.Load, nil))
}

// GetWith is [Cache.Get] with a loader for this call, for keys that are digests of what the loader needs:
// a search filter, or a secret token. Callers with equal keys share one result, so the key must
// determine it. load may still run after GetWith has returned because ctx ended.
func (c *Cache[K, V]) GetWith(ctx context.Context, key K, load func(context.Context) (V, error)) (V, error) {
	if load == nil {
		return c.handOut(result[V]{err: c.wrap(errors.New("GetWith was given a nil loader"))})
	}
	return c.handOut(c.hitOrRead(ctx, key, flight.Load, load))
}

// Peek is [Cache.Get] without loading. It reports false for a key that is not cached, or is cached as absent.
//
// When Redis fails, a cache with a loader reports false. One without has nowhere else
// that the value could be found, so there Peek and Get return the failure.
func (c *Cache[K, V]) Peek(ctx context.Context, key K) (V, bool, error) {
	r := c.hitOrRead(ctx, key, flight.Peek, nil)
	v, err := c.handOut(r)
	if r.absent() {
		return v, false, nil
	}
	return v, err == nil, err
}

func (c *Cache[K, V]) hitOrRead(ctx context.Context, key K, kind flight.Kind, load func(context.Context) (V, error)) result[V] {
	if !underLoader(ctx) {
		if e := c.copies.Hit(key); e != nil {
			return result[V]{value: e.Item.value}
		}
	}
	return c.read(ctx, key, kind, load)
}

// handOut gives a caller its own copy of a result.
func (c *Cache[K, V]) handOut(r result[V]) (V, error) {
	if r.err != nil {
		return r.value, r.err
	}
	v, err := c.own(r.value)
	return v, c.wrap(err)
}

// read is the way of a read that the fast path could not answer: a closer look for a copy, and then a flight.
func (c *Cache[K, V]) read(ctx context.Context, key K, kind flight.Kind, load func(context.Context) (V, error)) result[V] {
	parent := loaderOf(ctx)
	since := c.catchUp(ctx, parent)
	r, found := c.findCopy(key, since)
	if found {
		return r
	}

	began := clock.Now()
	f := c.flights.Join(key, kind, max(since, c.joinableSince(began)))
	if f != nil {
		c.counters.coalesced.Add(1)
	} else if f, r = c.startFlight(ctx, key, kind, load, since, began); f == nil {
		return r
	}
	c.counters.localMisses.Add(1)
	if parent != nil && !waitUnder(parent, c, f) {
		f.Leave()
		return result[V]{err: c.wrap(errOwnKey)}
	}

	if err := f.Wait(ctx); err != nil {
		return result[V]{err: c.wrap(err)}
	}
	if r = f.Task.result; r.expires != 0 && r.expires <= began {
		// The flight stalled with its value in hand, and this caller came after the value's end.
		return c.read(ctx, key, kind, load)
	}
	return r
}

// startFlight returns the flight for a read to wait for, or else the read's result.
func (c *Cache[K, V]) startFlight(ctx context.Context, key K, kind flight.Kind, load func(context.Context) (V, error), since, now clock.Time) (*flightOf[K, V], result[V]) {
	f, err := c.newFlight(ctx, key, kind, load, now)
	if parent := loaderOf(ctx); err == nil && kind == flight.Load && parent != nil && parent.blocks(c, key) {
		f, err = nil, errOwnKey
	}
	if f != nil {
		var r result[V]
		var found bool
		var role flight.Role
		f, role = c.flights.Start(f, max(since, c.joinableSince(f.Began())), func() bool {
			r, found = c.findCopy(key, since)
			return found
		})
		switch {
		case found:
			return nil, r
		case role == flight.Started:
			c.crew.Go([]*flightOf[K, V]{f})
		case role == flight.Joined:
			c.counters.coalesced.Add(1)
		}
		if f != nil {
			return f, r
		}
		err = ErrClosed
	}
	c.counters.localMisses.Add(1)
	if err == nil {
		return nil, result[V]{err: ErrNotFound}
	}
	return nil, result[V]{err: c.wrap(err)}
}

// fetch takes flights from a local miss to their results. Each step finishes
// the flights that it can, hands others to a wait, and passes on the rest.
func (c *Cache[K, V]) fetch(flights []*flightOf[K, V]) {
	if flights = c.readRedis(flights); len(flights) == 0 {
		return
	}
	// The slot comes before the lease: a process that holds a lease but cannot load would stall the fleet.
	flights, slot := c.takeSlot(flights)
	if slot == nil {
		return
	}
	if flights = c.takeLeases(flights); len(flights) == 0 {
		slot.Release()
		return
	}
	c.load(flights, slot)
}
