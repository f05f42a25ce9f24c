package larder

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/larder/larder/internal/budget"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
	"github.com/larder/larder/internal/local"
	"github.com/larder/larder/internal/observe"
	"github.com/larder/larder/internal/store"
)

// waitMargin lets a lease holder's timeout, or its death, be noticed before its waiters give up.
const waitMargin = 3 * time.Second

type flightOf[K comparable, V any] = flight.Flight[K, task[V]]

// task is a flight's state. One goroutine at a time runs the flight and owns it, but for dependents and fallback.
type task[V any] struct {
	load    func(context.Context) (V, error) // GetWith's loader
	values  context.Context                  // from Options.LoadContext
	trail   *trail                           // of the read or refresh that started it
	created clock.Time
	tagSeq  uint64  // the tag invalidations heard when it last began
	refresh refresh // for flights of that kind
	// passive is set if the result is not to be kept.
	passive bool
	// errand is nil unless values go to Redis.
	errand     *errand
	dependents dependents
	// fallback is a value in its StaleIfError window that Redis had. Callers read it while the flight runs.
	fallback atomic.Pointer[result[V]]
	result   result[V]
}

// errand is a flight's business with Redis.
type errand struct {
	store.Ticket
	// alone is set once the flight is to load without a lease, and so without a fill.
	alone      bool
	missed     bool
	waitTraced bool
	// awaited is the last lease that the flight waited for, and waits how many it has.
	awaited string
	waits   int
	poll    time.Duration
	timer   *time.Timer // for the next poll
}

// newFlight prepares a flight for the table. It returns neither flight nor error if one would have nowhere to look.
func (c *Cache[K, V]) newFlight(r *reader[V], key K, kind flight.Kind) (*flightOf[K, V], error) {
	if c.closed() {
		return nil, ErrClosed
	}
	var text string
	var err error
	if c.opts.usesRedis() {
		text, err = c.keys.Encode(key)
	} else if err = c.keys.Check(key); kind == flight.Peek {
		return nil, err
	}
	if err != nil {
		return nil, err
	}

	var f *flightOf[K, V]
	if !c.opts.usesRedis() {
		f = new(flightOf[K, V])
	} else {
		f = c.spareFlights.Get().(*flightOf[K, V])
		f.Task.errand.Key = text
	}
	f.Key, f.Kind = key, kind
	f.Task.load, f.Task.created, f.Task.passive = r.load, r.began, r.passive
	f.Task.trail = r.trail
	if r.kind == flight.Load && c.opts.LoadContext != nil {
		f.Task.values = c.opts.LoadContext(r.ctx)
	}
	f.Begin(r.began)
	return f, nil
}

func newSharedFlight[K comparable, V any]() any {
	both := new(struct {
		flight flightOf[K, V]
		errand errand
	})
	both.flight.Task.errand = &both.errand
	return &both.flight
}

// recycle keeps a flight that only its starter has seen. One is as large as a typical value, so this spares the collector much.
func (c *Cache[K, V]) recycle(f *flightOf[K, V]) {
	if e := f.Task.errand; f.Unshared() {
		*f, *e = flightOf[K, V]{}, errand{}
		f.Task.errand = e
		c.spareFlights.Put(f)
	}
}

// begin records that whatever the flight returns will have been read after now.
func (c *Cache[K, V]) begin(f *flightOf[K, V], now clock.Time) {
	f.Begin(now)
	f.Task.tagSeq = c.tagLog.Seq()
}

// finish gives the result that is set to the flight's callers, and keeps it unless the key was invalidated meanwhile.
func (c *Cache[K, V]) finish(f *flightOf[K, V], keep bool) {
	r := &f.Task.result
	f.Task.trail.noteWaiting(f.Task.errand, false)
	c.stampTags(r, f.Task.tagSeq)
	if e := f.Task.errand; e != nil && e.EntryMark.Load() > store.UnknownMark {
		r.tags = cmp.Or(r.tags, new(local.Tags))
		r.tags.Marks = e.Marks()
	}
	if r.expires != 0 && r.from == FromSource {
		c.endBackoff(f.Key)
	}
	if r.fetched = f.Began(); f.Kind == flight.Refresh {
		c.endRefresh(f.Key, f.Task.refresh, r)
		f.Task.trail.endRefresh(r.from, r.err)
	}
	turn := c.flights.Finish(f, func() {
		if keep && !f.Task.passive && (r.err == nil || r.absent()) {
			c.keep(f.Key, r)
		}
	})
	if turn != nil {
		c.crew.Go(job[K, V]{flights: []*flightOf[K, V]{turn}})
	}
}

func (c *Cache[K, V]) fail(f *flightOf[K, V], err error) {
	if e := f.Task.errand; e != nil && holdsLease(e) {
		c.shelf.Withdraw(&e.Ticket)
	}
	f.Task.result = result[V]{err: c.wrap(err)}
	c.finish(f, false)
}

// waitLeft is how much longer the flight may wait to load.
func (c *Cache[K, V]) waitLeft(f *flightOf[K, V]) time.Duration {
	limit := c.opts.LoadTimeout
	if e := f.Task.errand; e != nil && e.waits > 0 {
		limit += waitMargin
	}
	return f.Task.created.Add(limit).Sub(clock.Now())
}

// takeSlot returns the right to run one load, and whether that took a wait. Or it fails all the flights.
func (c *Cache[K, V]) takeSlot(flights []*flightOf[K, V]) (slot *budget.Slot, waited bool) {
	slots, background := c.opts.Budget.slots, flights[0].Kind == flight.Refresh
	if !background {
		if slot := slots.TryAcquire(); slot != nil {
			return slot, false
		}
	}

	wait := beginStep(observe.SlotWait, flights)
	request := slots.NewRequest()
	defer request.Cancel()
	var err error
	if background {
		request.EnqueueInBackground()
	} else {
		for _, f := range flights {
			f.Task.dependents.lendTo(request)
		}
		err = request.Enqueue()
	}
	if err == nil {
		newest := slices.MaxFunc(flights, func(a, b *flightOf[K, V]) int { return cmp.Compare(a.Task.created, b.Task.created) })
		timer := time.NewTimer(c.waitLeft(newest))
		defer timer.Stop()
		select {
		case slot := <-request.Granted():
			wait.end("granted", nil)
			return slot, true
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
		c.log.Warn("larder: the source cannot keep up; loads are being shed", "error", err)
	}
	wait.end("failed", err)
	for _, f := range flights {
		c.fail(f, err)
	}
	return nil, false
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
