package larder

import (
	"time"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
)

const (
	// maxRefreshes bounds the refreshes that are under way or waiting. A read that finds no room tries again next time.
	maxRefreshes = 4096

	firstBackoff = 250 * time.Millisecond
	lastBackoff  = 30 * time.Second
	// maxBackoffs bounds the keys whose failed refreshes are remembered.
	maxBackoffs = 10_000
)

// refresh is what a flight that nobody waits for has been sent to do.
type refresh struct {
	// replaces is when the value that it is to replace was fetched, or 0 if there was none.
	replaces clock.Time
	// early is set if that value is still fresh, so that finding it in Redis again is not enough.
	early bool
	// span is the length of its life.
	span time.Duration
}

func replacing[V any](old *result[V], early bool) refresh {
	return refresh{old.fetched, early, old.expires.Sub(old.loaded)}
}

// backoff holds off the refreshes of a key whose last one came to nothing.
type backoff struct {
	until clock.Time
	pause time.Duration
}

// longer returns the backoff that follows b, which may be zero.
func (b backoff) longer() backoff {
	pause := clock.Backoff(b.pause, firstBackoff, lastBackoff)
	return backoff{clock.Now().Add(jitter(pause)), pause}
}

// refreshIfDue starts a refresh of a value that was just read, if it needs one.
func (c *Cache[K, V]) refreshIfDue(r *reader[V], key K, old *result[V], stale bool) {
	early := !stale && c.dueEarly(&old.life, r.began)
	if early || stale || old.from == FromMemory && r.began >= c.recheckTime(old, recheckShare*0.8) {
		c.startRefresh(r, key, replacing(old, early))
	}
}

func (c *Cache[K, V]) startRefresh(r *reader[V], key K, purpose refresh) {
	if b := c.backoffs.Find(key); b != nil && r.began < b.Item.until {
		return
	}
	if c.refreshes.Load() >= maxRefreshes || c.flights.Loading(key) {
		return
	}
	f, _ := c.newFlight(r, key, flight.Refresh)
	if f == nil {
		return
	}
	f.Task.refresh, f.Task.trail = purpose, nil
	if _, role := c.flights.Start(f, 0, func() bool { return c.superseded(f) }); role == flight.Started {
		c.refreshes.Add(1)
		c.counters.refreshes.Add(1)
		defer c.goFetch(f) // Even if the user's tracer panics.
		if o := c.observer.Get(); o != nil {
			f.Task.trail = newTrail(o.Refresh(r.ctx, c.opts.Name))
		}
	}
}

// superseded reports whether another flight has replaced the copy that a refresh was started for.
func (c *Cache[K, V]) superseded(f *flightOf[K, V]) bool {
	var cp localCopy[K, V]
	if !c.findCopy(&cp, f.Key, 0) || !c.servable(&cp, clock.Now()) || cp.stale {
		return false
	}
	if f.Task.refresh.early {
		return !c.stillDue(&cp.life)
	}
	return cp.fetched > f.Task.refresh.replaces || c.shelf == nil
}

// stillDue reports whether a value is one that an early refresh may have been started for.
// The margin is for the same value read twice, whose times differ by a round trip.
func (c *Cache[K, V]) stillDue(l *life) bool {
	from := c.earlyFrom(l)
	return clock.Now() >= from.Add(-from.Sub(l.loaded)/8)
}

// satisfies reports whether a value in Redis can be the flight's result.
func (c *Cache[K, V]) satisfies(f *flightOf[K, V], l *life) bool {
	switch now := clock.Now(); {
	case f.Kind != flight.Refresh:
		return now < c.servableUntil(l)
	case f.Task.refresh.early:
		return !c.stillDue(l)
	default:
		return now < l.expires
	}
}

// endRefresh notes how a refresh went. A failure leaves the value and its life as they were.
func (c *Cache[K, V]) endRefresh(key K, purpose refresh, r *result[V]) {
	c.refreshes.Add(-1)
	var b backoff
	switch {
	case r.err == errNotNeeded || c.closed(): //nolint:errorlint // It is never wrapped.
		return
	case r.expires == 0:
		if r.err != nil && !r.absent() {
			c.counters.refreshErrors.Add(1)
			c.log.Warn("larder: a refresh failed; the value keeps its old life", "error", r.err)
		}
		if last := c.backoffs.Find(key); last != nil {
			b = last.Item
		}
		b = b.longer()
	case purpose.early && r.expires.Sub(r.loaded) < purpose.span/4*3:
		// More than jitter has shortened its life. It has a fixed end, which no refresh will move.
		b.until = r.expires
	default:
		c.endBackoff(key)
		return
	}
	forget := b.until.Add(lastBackoff)
	c.backoffs.Put(key, b, 0, forget, forget, 0)
}

func (c *Cache[K, V]) endBackoff(key K) {
	if c.backoffs.Find(key) != nil {
		c.backoffs.Delete(key)
	}
}
