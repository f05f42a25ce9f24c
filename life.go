package larder

import (
	"math/rand/v2"
	"time"

	"github.com/larder/larder/internal/clock"
)

const (
	// maxEarlyShare caps the lead of an early refresh. Without it a slow
	// source would get more refreshes just when it can least take them.
	maxEarlyShare = 0.25
	// earlyHorizon is how many load times before expiry reads begin to draw lots. Further out the odds are below 1e-7.
	earlyHorizon = 16
)

// life holds the times of a value or an absence.
type life struct {
	// loaded is when the load ended, and took how long it ran.
	loaded clock.Time
	took   time.Duration
	// expires is when it goes stale, and keepUntil when every stale window has passed.
	// Both are zero for what is not to be cached.
	expires, keepUntil clock.Time
	// bound is set if it may come from a lagging replica. No read that begins later may have it, nor anything built from it.
	bound clock.Time
}

// newLife begins now. limit is the entry's own bound, which jitter and stale windows stay within.
func newLife(now clock.Time, ttl, window, limit time.Duration) life {
	l := life{loaded: now}
	if ttl <= 0 || limit <= 0 {
		return l
	}
	l.expires = l.loaded.Add(jitter(min(ttl, limit)))
	if l.keepUntil = l.expires; window > 0 {
		l.keepUntil = l.loaded.Add(min(ttl+window, limit))
	}
	return l
}

// jitter shortens a lifetime by up to a fifth.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/5+1) }

func share(d time.Duration, f float64) time.Duration { return time.Duration(float64(d) * f) }

// windowEnd returns the end of a stale window, which counts from the full TTL.
func (c *Cache[K, V]) windowEnd(l *life, window time.Duration) clock.Time {
	if window == 0 {
		return l.expires
	}
	return min(l.keepUntil, l.loaded.Add(c.opts.TTL+window))
}

// servableUntil returns when a read must begin to wait for a new value.
func (c *Cache[K, V]) servableUntil(l *life) clock.Time {
	return c.windowEnd(l, c.opts.StaleWhileRevalidate)
}

// renewalTime returns when refresh-ahead renews a value. Without that option it is the expiry.
func (c *Cache[K, V]) renewalTime(l *life) clock.Time {
	return l.expires.Add(-share(l.expires.Sub(l.loaded), c.opts.RefreshAhead))
}

// earlyFrom returns when a read may first refresh a value.
func (c *Cache[K, V]) earlyFrom(l *life) clock.Time {
	lead := min(float64(l.took)*c.opts.EarlyRefresh*earlyHorizon, float64(l.expires.Sub(l.loaded))*maxEarlyShare)
	return min(l.expires.Add(-time.Duration(max(lead, 0))), c.renewalTime(l))
}

// dueEarly draws the lot of XFetch: refresh when now − delta × beta × ln(random) ≥ expiry.
func (c *Cache[K, V]) dueEarly(l *life, now clock.Time) bool {
	return now >= c.earlyFrom(l) &&
		(now >= c.renewalTime(l) || float64(l.took)*c.opts.EarlyRefresh*rand.ExpFloat64() >= float64(l.expires.Sub(now)))
}
