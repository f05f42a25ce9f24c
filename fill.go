package larder

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
	"github.com/larder/larder/internal/observe"
	"github.com/larder/larder/internal/store"
)

// maxSharedAbsences is how many absences a process puts in Redis in one NotFoundTTL, so that they cannot crowd out values there.
const maxSharedAbsences = 10_000

// loaded is what the source said of one key, made ready to store.
type loaded[V any] struct {
	result[V]
	data     []byte // the encoded value, if it is going to Redis
	tagTexts []string
}

// prepare makes a value ready to store. It is copied, since whoever supplied it may still change it.
// It is encoded even if Redis is away, so that a value that cannot be fails in the same way at all times.
func (c *Cache[K, V]) prepare(l *loaded[V], key K, v V, staleWindow time.Duration) {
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
	if c.opts.Tags != nil {
		if l.tagTexts, l.err = c.tagsOf(key, v); l.err != nil {
			return
		}
		l.tags = c.newTags(l.tagTexts)
	}
	// The clock is read first, so that a limit that the user counts from now is not overrun.
	now, limit := clock.Now(), time.Duration(math.MaxInt64)
	if c.opts.Lifetime != nil {
		limit = c.opts.Lifetime(key, v)
	}
	l.value, l.life = v, newLife(now, c.opts.TTL, staleWindow, limit)
}

// record sets a flight's result, and what its lease is to end with.
func (c *Cache[K, V]) record(f *flightOf[K, V], l *loaded[V], began clock.Time) {
	e := f.Task.errand
	leased := holdsLease(e)
	var outcome store.Outcome
	switch {
	case l.err == nil:
		if l.took = l.loaded.Sub(began); l.expires == 0 {
			outcome.Kind = store.Unshared
		}
	case l.absent():
		if l.expires == 0 || leased && !c.absenceQuota.take(l.loaded, c.opts.NotFoundTTL) {
			if outcome.Kind = store.NotFound; l.bound != 0 {
				outcome.Kind = store.Unshared // An outcome cannot carry the bound.
			}
		}
	case c.closed():
		outcome.Kind, l.err = store.Withdrawn, c.wrap(ErrClosed)
	default:
		c.counters.loadErrors.Add(1)
		outcome = store.Outcome{Kind: store.LoadFailed, Message: fmt.Sprint(l.err)}
		l.err = c.wrap(fmt.Errorf("load: %w", l.err))
	}
	l.from = FromSource
	if f.Task.result = l.result; leased {
		e.Entry, e.Outcome = l.entry(), outcome
	}
}

func (l *loaded[V]) entry() store.Entry {
	return store.Entry{Data: l.data, Absent: l.absent(), Tags: l.tagTexts, Provisional: l.bound != 0,
		Loaded: l.loaded, Took: l.took, Expires: l.expires, KeepUntil: l.keepUntil}
}

// fill ends the leases of flights that have loaded, and finishes them. Each has its result set.
func (c *Cache[K, V]) fill(flights []*flightOf[K, V]) {
	if c.opts.usesRedis() {
		visitRedis(context.Background(), observe.Fill, c.shelf.Settle, flights, holdsLease)
	}
	for _, f := range flights {
		r, keep := &f.Task.result, true
		if e := f.Task.errand; e != nil && !e.alone {
			// A load's flight has heard of every write since its read. A Set's has not, and relies on the fence.
			keep = c.noteFill(e) && (f.Kind != flight.Set || e.State == store.Filled)
			// A value that Redis cannot hold is not worth looking for there.
			r.recheck = !errors.Is(e.Err, store.ErrTooLarge)
		} else {
			r.recheck = e != nil && e.Outcome.Kind != store.Unshared
		}
		c.finish(f, keep)
	}
}

// noteFill counts how a fill went, and reports whether its value may be kept in process memory.
func (c *Cache[K, V]) noteFill(e *errand) bool {
	e.Entry.Data = nil
	switch {
	case e.State == store.Rejected:
		c.counters.rejectedFill.Add(1)
		return false
	case errors.Is(e.Err, store.ErrTooLarge):
		c.counters.oversize.Add(1)
		c.log.Warn("larder: a value stays out of Redis, so each process loads it for itself", "error", e.Err)
	case e.State == store.Failed:
		c.goAlone(e)
	}
	return true
}

// quota allows maxSharedAbsences in each period.
type quota struct {
	mu   sync.Mutex // guards the fields below
	ends clock.Time
	used int
}

func (q *quota) take(now clock.Time, period time.Duration) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if now >= q.ends {
		q.ends, q.used = now.Add(period), 0
	}
	q.used++
	return q.used <= maxSharedAbsences
}
