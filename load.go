package larder

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/larder/larder/internal/budget"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/store"
	"github.com/larder/larder/internal/watchdog"
)

// loaded is what the source said of one key, made ready to store.
type loaded[V any] struct {
	result[V]
	data []byte // the encoded value, if it is going to Redis
}

// loadCall is one call of the loader. It ends once: when the loader returns, panics or exits, or when its time is up.
// A loader that ignores its context runs on, and keeps its slot, since the source is still busy with it.
type loadCall[K comparable, V any] struct {
	loadScope
	cache        *Cache[K, V]
	flights      []*flightOf[K, V]
	watch        watchdog.Watch
	stopRenewing func()
}

// load asks the source for the flights' keys, and then fills and finishes them.
func (c *Cache[K, V]) load(flights []*flightOf[K, V], slot *budget.Slot) {
	began := clock.Now()
	call := &loadCall[K, V]{cache: c, flights: flights}
	call.life, call.deadline = c.life, began.Add(c.opts.LoadTimeout)
	call.began, call.slot, call.work = began, slot, call
	if values := flights[0].Task.values; values != nil {
		call.values = context.WithoutCancel(values)
	}
	for _, f := range flights {
		f.Begin(began)
	}
	if leased := ticketsOf(flights, holdsLease); len(leased) > 0 {
		call.stopRenewing = c.shelf.Renew(leased)
	}
	if !c.watchdog.Start(&call.watch, call, began) {
		slot.Release()
		call.CutShort()
		return
	}

	c.counters.loads.Add(uint64(len(flights)))
	runningLoads.Add(1)
	var one [1]loaded[V]
	results, err := one[:0], errGoexit
	defer func() {
		runningLoads.Add(-1)
		call.end()
		slot.Release()
		switch {
		case !c.watchdog.Stop(&call.watch):
		case c.closed() || clock.Now() >= call.deadline:
			call.CutShort() // A loader whose context has ended may return half a value, and no error.
		default:
			call.conclude(results, err)
		}
	}()
	defer c.catchPanic(&err)
	results, err = c.callLoader(&call.loadScope, flights, results), nil
}

// CutShort ends a call whose time is up, or whose cache has closed.
func (call *loadCall[K, V]) CutShort() {
	call.over.Store(true)
	call.conclude(nil, fmt.Errorf("it outlasted LoadTimeout (%v): %w", call.cache.opts.LoadTimeout, context.DeadlineExceeded))
}

// conclude gives each flight its result, or all of them err.
func (call *loadCall[K, V]) conclude(results []loaded[V], err error) {
	if call.stopRenewing != nil {
		call.stopRenewing()
	}
	for i, f := range call.flights {
		if err != nil {
			call.cache.record(f, &loaded[V]{result: result[V]{err: err}}, call.began)
		} else {
			call.cache.record(f, &results[i], call.began)
		}
	}
	call.cache.fill(call.flights)
}

func (call *loadCall[K, V]) loads(cache, key any) bool {
	return cache == any(call.cache) && slices.ContainsFunc(call.flights, func(f *flightOf[K, V]) bool { return f.Key == key.(K) })
}

func (call *loadCall[K, V]) appendDependents(loads []*loadScope) []*loadScope {
	for _, f := range call.flights {
		loads = f.Task.dependents.appendTo(loads)
	}
	return loads
}

// callLoader appends a result for each flight. It only reads them, since their time may run out while it works.
func (c *Cache[K, V]) callLoader(ctx context.Context, flights []*flightOf[K, V], results []loaded[V]) []loaded[V] {
	for _, f := range flights {
		var v V
		var err error
		if f.Task.load != nil {
			v, err = f.Task.load(ctx)
		} else {
			v, err = c.opts.Load(ctx, f.Key)
		}
		var l loaded[V]
		switch {
		case err == nil:
			c.prepare(&l, v)
		case errors.Is(err, ErrNotFound), errors.Is(err, sql.ErrNoRows):
			l.err = ErrNotFound
			if c.opts.NotFoundTTL > 0 {
				l.expires = clock.Now().Add(jitter(c.opts.NotFoundTTL))
			}
		default:
			l.err = err
		}
		results = append(results, l)
	}
	return results
}

// prepare makes a value ready to store. It is copied, since whoever supplied it may still change it.
// It is encoded even if Redis is away, so that a value that cannot be fails in the same way at all times.
func (c *Cache[K, V]) prepare(l *loaded[V], v V) {
	if c.clone != nil {
		if v, l.err = c.clone(v); l.err != nil {
			return
		}
	}
	l.size = c.weigh(v)
	if c.codec != nil {
		if l.data, l.err = c.codec.Append(make([]byte, 0, min(l.size, 1<<20)+256), v); l.err != nil {
			return
		}
	}
	l.value, l.expires = v, clock.Now().Add(jitter(c.opts.TTL))
}

// record sets a flight's result, and what its lease is to end with.
func (c *Cache[K, V]) record(f *flightOf[K, V], l *loaded[V], began clock.Time) {
	var outcome store.Outcome
	switch {
	case l.expires != 0:
	case l.absent():
		outcome.Kind = store.NotFound
	case c.closed():
		outcome.Kind, l.err = store.Withdrawn, c.wrap(ErrClosed)
	default:
		c.counters.loadErrors.Add(1)
		outcome = store.Outcome{Kind: store.LoadFailed, Message: fmt.Sprint(l.err)}
		l.err = c.wrap(fmt.Errorf("load: %w", l.err))
	}
	f.Task.result = l.result
	if e := f.Task.errand; e != nil && holdsLease(e) {
		e.Entry, e.Outcome = l.entry(clock.Now().Sub(began)), outcome
	}
}

func (l *loaded[V]) entry(took time.Duration) store.Entry {
	return store.Entry{Data: l.data, Absent: l.absent(), Loaded: clock.Now(), Took: took, Expires: l.expires, KeepUntil: l.expires}
}
