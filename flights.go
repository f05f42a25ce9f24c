package larder

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
	"github.com/larder/larder/internal/local"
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
	passive  bool
	finished bool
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

// newRedisFlight allocates a flight and its errand together.
func newRedisFlight[K comparable, V any]() any {
	both := new(struct {
		flight flightOf[K, V]
		errand errand
	})
	both.flight.Task.errand = &both.errand
	return &both.flight
}

// recycle keeps a flight for reuse, if only its starter has seen it. A flight is as large as a typical value.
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
	f.Task.finished = true
	turn := c.flights.Finish(f, func() {
		if keep && !f.Task.passive && (r.err == nil || r.absent()) {
			c.keep(f.Key, r)
		}
	})
	if turn != nil {
		c.goFetch(turn)
	}
}

func (c *Cache[K, V]) fail(f *flightOf[K, V], err error) {
	if e := f.Task.errand; holdsLease(e) {
		c.shelf.Withdraw(&e.Ticket)
	}
	f.Task.result = result[V]{err: c.wrap(err)}
	c.finish(f, false)
}

// stillWanted fails a flight that nobody waits for, so that a backlog of those cannot keep the source busy.
func (c *Cache[K, V]) stillWanted(f *flightOf[K, V]) bool {
	switch {
	case c.closed():
		c.fail(f, ErrClosed)
	case f.Abandon():
		c.fail(f, context.Canceled)
	default:
		return true
	}
	return false
}

// failUnfinished follows a panic or Goexit on a caller's goroutine. The caller may recover, and nobody else would end its flights.
func (c *Cache[K, V]) failUnfinished(flights []*flightOf[K, V]) {
	for _, f := range flights {
		if !f.Task.finished {
			c.fail(f, errUnwound)
		}
	}
}

// waitLeft is how much longer the flight may wait to load.
func (c *Cache[K, V]) waitLeft(f *flightOf[K, V]) time.Duration {
	limit := c.opts.LoadTimeout
	if e := f.Task.errand; e != nil && e.waits > 0 {
		limit += waitMargin
	}
	return f.Task.created.Add(limit).Sub(clock.Now())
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
