package larder

import (
	"context"
	"fmt"
	"time"

	"github.com/larder/larder/internal/budget"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
	"github.com/larder/larder/internal/store"
)

// waitMargin lets a lease holder's timeout, or its death, be noticed before its waiters give up.
const waitMargin = 3 * time.Second

type flightOf[K comparable, V any] = flight.Flight[K, task[V]]

// task is a flight's state. One goroutine at a time runs the flight and owns it, dependents apart.
type task[V any] struct {
	load    func(context.Context) (V, error) // GetWith's loader
	values  context.Context                  // from Options.LoadContext
	created clock.Time
	// errand is nil unless values go to Redis.
	errand     *errand
	dependents dependents
	result     result[V]
}

// errand is a flight's business with Redis.
type errand struct {
	store.Ticket
	// alone is set once the flight is to load without a lease, and so without a fill.
	alone  bool
	missed bool
	// awaited is the last lease that the flight waited for, and waits how many it has.
	awaited string
	waits   int
}

// newFlight prepares a flight for the table. It returns neither flight nor error if one would have nowhere to look.
func (c *Cache[K, V]) newFlight(ctx context.Context, key K, kind flight.Kind, load func(context.Context) (V, error), now clock.Time) (*flightOf[K, V], error) {
	if c.closed() {
		return nil, ErrClosed
	}
	var e *errand
	var err error
	if c.opts.usesRedis() {
		e = new(errand)
		e.Key, err = c.keys.Encode(key)
	} else if err = c.keys.Check(key); kind == flight.Peek {
		return nil, err
	}
	if err == nil && kind != flight.Set {
		err = ctx.Err()
	}
	if err != nil {
		return nil, err
	}

	f := &flightOf[K, V]{Key: key, Kind: kind}
	f.Task.load, f.Task.errand, f.Task.created = load, e, now
	if kind == flight.Load && c.opts.LoadContext != nil {
		f.Task.values = c.opts.LoadContext(ctx)
	}
	f.Begin(f.Task.created)
	return f, nil
}

// finish gives r to the flight's callers, and keeps it unless the key was invalidated meanwhile.
func (c *Cache[K, V]) finish(f *flightOf[K, V], r result[V], keep bool) {
	f.Task.result = r
	turn := c.flights.Finish(f, func() {
		if keep {
			c.keep(f.Key, &f.Task.result, f.Began())
		}
	})
	if turn != nil {
		c.crew.Go([]*flightOf[K, V]{turn})
	}
}

func (c *Cache[K, V]) fail(f *flightOf[K, V], err error) {
	c.finish(f, result[V]{err: c.wrap(err)}, false)
}

// waitLeft is how much longer the flight may wait to load.
func (c *Cache[K, V]) waitLeft(f *flightOf[K, V]) time.Duration {
	limit := c.opts.LoadTimeout
	if e := f.Task.errand; e != nil && e.waits > 0 {
		limit += waitMargin
	}
	return f.Task.created.Add(limit).Sub(clock.Now())
}

// takeSlot returns the right to run one load, and the flights that still want it. Or it fails them all.
func (c *Cache[K, V]) takeSlot(flights []*flightOf[K, V]) ([]*flightOf[K, V], *budget.Slot) {
	slots := c.opts.Budget.slots
	if slot := slots.TryAcquire(); slot != nil {
		return flights, slot
	}

	request := slots.NewRequest()
	defer request.Cancel()
	for _, f := range flights {
		f.Task.dependents.lendTo(request)
	}
	err := request.Enqueue()
	if err == nil {
		timer := time.NewTimer(c.waitLeft(flights[0]))
		defer timer.Stop()
		select {
		case slot := <-request.Granted():
			return retain(flights, c.stillWanted), slot
		case <-timer.C:
			err = fmt.Errorf("no load slot came free within LoadTimeout (%v)", c.opts.LoadTimeout)
		case <-c.life.Done():
		}
	}
	if c.closed() {
		err = ErrClosed
	} else {
		c.counters.shed.Add(uint64(len(flights)))
		err = fmt.Errorf("%w: %w", ErrOverloaded, err)
	}
	for _, f := range flights {
		c.fail(f, err)
	}
	return nil, nil
}

// retain filters flights in place, calling keep once for each, in order.
func retain[F any](flights []F, keep func(F) bool) []F {
	kept := flights[:0]
	for _, f := range flights {
		if keep(f) {
			kept = append(kept, f)
		}
	}
	return kept
}
