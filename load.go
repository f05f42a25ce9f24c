package larder

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/larder/larder/internal/budget"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/observe"
	"github.com/larder/larder/internal/store"
	"github.com/larder/larder/internal/watchdog"
)

// loadCall is one call of the loader. It ends once: when the loader returns, panics or exits, or when its time is up.
// A loader that ignores its context runs on, and keeps its slot, since the source is still busy with it.
type loadCall[K comparable, V any] struct {
	loadScope
	cache        *Cache[K, V]
	flights      []*flightOf[K, V]
	watch        watchdog.Watch
	stopRenewing func()
	step         step
	// heardAll, with ReplicaLag, shows that the invalidations from before the load have been heard.
	heardAll *linkSync
}

// load asks the source for the flights' keys, and then fills and finishes them.
func (c *Cache[K, V]) load(flights []*flightOf[K, V], slot *budget.Slot) {
	began := clock.Now()
	call := &loadCall[K, V]{cache: c, flights: flights}
	call.life, call.deadline = c.life, began.Add(c.opts.LoadTimeout)
	call.began, call.slot, call.work = began, slot, call
	call.scope = scope{parent: &call.loadScope, passive: flights[0].Task.passive}
	call.step = beginStep(observe.Load, flights)
	call.span = call.step.context()
	if values := flights[0].Task.values; values != nil {
		call.values = context.WithoutCancel(values)
	}
	for _, f := range flights {
		c.begin(f, began)
	}
	if call.leased = ticketsOf(flights, holdsLease); len(call.leased) > 0 {
		call.stopRenewing = c.shelf.Renew(call.leased)
	}
	if c.opts.ReplicaLag > 0 && c.shelf != nil {
		call.heardAll = call.sync(c.shelf.Link(nil))
	}
	if !c.watchdog.Start(&call.watch, call, began) {
		slot.Release()
		call.CutShort()
		return
	}

	c.counters.loads.Add(uint64(len(flights)))
	c.pace.loadBegan(began)
	store.Scopes.Add(1)
	var one [1]loaded[V]
	results, err := one[:0], errGoexit
	defer func() {
		store.Scopes.Add(-1)
		ended := clock.Now()
		c.pace.loadEnded(began, ended)
		c.counters.loadTime.Add(ended.Sub(began))
		call.end()
		slot.Release()
		switch {
		case !c.watchdog.Stop(&call.watch): // The watchdog has cut it short already.
		case c.closed() || ended >= call.deadline:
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
			continue
		}
		results[i].limit(clock.Time(call.bound.Load()))
		if call.cache.opts.ReplicaLag > 0 {
			call.cache.boundByReplica(f.Key, &results[i].result, call.began, call.heardAll == nil || call.heardAll.wait() == nil)
		}
		call.cache.record(f, &results[i], call.began)
	}
	endLoad(call.step, call.flights)
	call.cache.fill(call.flights)
}

func (call *loadCall[K, V]) belongsTo(cache any) bool { return cache == any(call.cache) }

func (call *loadCall[K, V]) isBatch() bool { return len(call.flights) > 1 }

func (call *loadCall[K, V]) relation(cache, key any) relation {
	if !call.belongsTo(cache) {
		return unrelated
	}
	switch has := slices.ContainsFunc(call.flights, func(f *flightOf[K, V]) bool { return f.Key == key.(K) }); {
	case call.isBatch() && has:
		return ownBatch
	case call.isBatch():
		return ownCache
	case has:
		return ownKey
	}
	return unrelated
}

func (call *loadCall[K, V]) appendDependents(loads []*loadScope) []*loadScope {
	for _, f := range call.flights {
		loads = f.Task.dependents.appendTo(loads)
	}
	return loads
}

// callLoader appends a result for each flight. It only reads them, since their time may run out while it works.
func (c *Cache[K, V]) callLoader(ctx context.Context, flights []*flightOf[K, V], results []loaded[V]) []loaded[V] {
	switch f := flights[0]; {
	case f.Task.load != nil:
		v, err := f.Task.load(ctx)
		return c.appendLoaded(results, f.Key, v, err)
	case len(flights) == 1 && c.opts.Load != nil:
		v, err := c.opts.Load(ctx, f.Key)
		return c.appendLoaded(results, f.Key, v, err)
	}

	// A key can have two flights in a batch, if it was invalidated between them.
	keys, seen := make([]K, 0, len(flights)), make(map[K]bool, len(flights))
	for _, f := range flights {
		if !seen[f.Key] {
			seen[f.Key], keys = true, append(keys, f.Key)
		}
	}
	values, batchErr := c.opts.LoadMany(ctx, keys)
	var failed map[K]error
	partial, _ := batchErr.(*BatchError[K]) //nolint:errorlint // A wrapper may hold more failures.
	if partial != nil && values != nil && !partial.fromCache {
		failed, batchErr = partial.Failed, nil
	} else if len(seen) > 1 && reportsAbsence(batchErr) {
		// It may be true of one key only, and must not pass for the absence of the others.
		batchErr = fmt.Errorf("LoadMany returned %q for %d keys; leave absent keys out of the map instead", batchErr.Error(), len(seen))
	}
	for _, f := range flights {
		v, found := values[f.Key]
		err := batchErr
		if err == nil {
			err = failed[f.Key]
		}
		if err == nil && !found {
			err = ErrNotFound
		}
		results = c.appendLoaded(results, f.Key, v, err)
	}
	return results
}

func (c *Cache[K, V]) appendLoaded(results []loaded[V], key K, v V, err error) []loaded[V] {
	results = append(results, loaded[V]{})
	switch l := &results[len(results)-1]; {
	case err == nil:
		c.prepare(l, key, v, c.opts.staleWindow())
	case reportsAbsence(err):
		l.err, l.life = ErrNotFound, newLife(clock.Now(), c.opts.NotFoundTTL, 0, maxDuration)
	default:
		l.err = err
	}
	return results
}

func reportsAbsence(err error) bool {
	return errors.Is(err, ErrNotFound) || errors.Is(err, sql.ErrNoRows)
}
