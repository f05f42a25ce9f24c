package larder

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/larder/larder/internal/budget"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/store"
)

// loaded is what the source said of one key, made ready to store.
type loaded[V any] struct {
	result[V]
	data []byte // the encoded value, if it is going to Redis
}

// load runs the loader for flights, sets their results, and passes them to then.
//
// That happens once: when the loader returns, panics or exits, or when its time is up. A loader that
// ignores its context runs on, and keeps its slot, since the source is still busy with it.
func (c *Cache[K, V]) load(flights []*flightOf[K, V], slot *budget.Slot, then func([]*flightOf[K, V])) {
	began := clock.Now()
	for _, f := range flights {
		f.Begin(began)
	}
	c.counters.loads.Add(uint64(len(flights)))
	stopRenewing := func() {}
	if leased := ticketsOf(flights, holdsLease); len(leased) > 0 {
		stopRenewing = c.shelf.Renew(leased)
	}
	end := func(results []loaded[V], err error) {
		stopRenewing()
		for i, f := range flights {
			var l loaded[V]
			if l.err = err; err == nil {
				l = results[i]
			}
			c.record(f, l, began)
		}
		then(flights)
	}

	ctx, cancel := context.WithTimeout(c.life, c.opts.LoadTimeout)
	keepGoing := context.AfterFunc(ctx, func() { end(nil, c.whyCutShort()) })
	scope := newLoadScope(ctx, c, flights, slot, began)

	var results []loaded[V]
	err := errGoexit
	defer func() {
		scope.leave()
		inTime := keepGoing()
		if ctx.Err() != nil {
			err = c.whyCutShort()
		}
		cancel()
		slot.Release()
		if inTime {
			end(results, err)
		}
	}()
	defer c.catchPanic(&err)
	results, err = c.callLoader(scope, flights), nil
}

func (c *Cache[K, V]) whyCutShort() error {
	if c.closed() {
		return ErrClosed
	}
	return fmt.Errorf("it outlasted LoadTimeout (%v): %w", c.opts.LoadTimeout, context.DeadlineExceeded)
}

// callLoader only reads the flights, since their time may run out while it works.
func (c *Cache[K, V]) callLoader(ctx context.Context, flights []*flightOf[K, V]) []loaded[V] {
	results := make([]loaded[V], len(flights))
	for i, f := range flights {
		var v V
		var err error
		if f.Task.load != nil {
			v, err = f.Task.load(ctx)
		} else {
			v, err = c.opts.Load(ctx, f.Key)
		}
		switch {
		case err == nil:
			results[i] = c.prepare(v)
		case errors.Is(err, ErrNotFound), errors.Is(err, sql.ErrNoRows):
			results[i].err = ErrNotFound
			if c.opts.NotFoundTTL > 0 {
				results[i].expires = clock.Now().Add(jitter(c.opts.NotFoundTTL))
			}
		default:
			results[i].err = err
		}
	}
	return results
}

// prepare makes a value ready to store. It is copied, since whoever supplied it may still change it.
// It is encoded even if Redis is away, so that a value that cannot be fails in the same way at all times.
func (c *Cache[K, V]) prepare(v V) (l loaded[V]) {
	if v, l.err = c.own(v); l.err != nil {
		return l
	}
	l.size = c.weigh(v)
	if c.codec != nil {
		if l.data, l.err = c.codec.Append(make([]byte, 0, min(l.size, 1<<20)+256), v); l.err != nil {
			return l
		}
	}
	l.value, l.expires = v, clock.Now().Add(jitter(c.opts.TTL))
	return l
}

// record sets a flight's result, and what its lease is to end with.
func (c *Cache[K, V]) record(f *flightOf[K, V], l loaded[V], began clock.Time) {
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
