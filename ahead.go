package larder

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
)

const (
	maxPinInterval = time.Second
	minPruneAt     = 1024
)

// ahead renews keys by timer. A key's timer is set by its first read in each life, so one that nobody reads expires.
type ahead[K comparable, V any] struct {
	c *Cache[K, V]

	mu       sync.Mutex // guards the fields below
	timers   map[K]*renewal
	pruneAt  int
	pinned   map[K]backoff // holds off the reloads of a key that does not stay in memory
	pinTimer *time.Timer   // nil while nothing is pinned
	closed   bool
}

type renewal struct {
	at    clock.Time
	timer *time.Timer
}

func newAhead[K comparable, V any](c *Cache[K, V]) *ahead[K, V] {
	return &ahead[K, V]{c: c, timers: map[K]*renewal{}, pinned: map[K]backoff{}, pruneAt: minPruneAt}
}

// Pin loads the keys in the background, and keeps renewing them whether or not they are read.
// It needs [Options.RefreshAhead]. A pinned key that is invalidated is back within a second.
// One that memory has no room for is reloaded less and less often, down to twice a minute.
func (c *Cache[K, V]) Pin(keys ...K) error {
	if c.ahead == nil {
		return c.wrap(errors.New("Pin needs Options.RefreshAhead"))
	}
	for _, key := range keys {
		if err := c.keys.Check(key); err != nil {
			return c.wrap(err)
		}
	}
	return c.wrap(c.ahead.pin(keys))
}

// Unpin undoes [Cache.Pin]. The keys then stay only while they are read.
func (c *Cache[K, V]) Unpin(keys ...K) {
	if a := c.ahead; a != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		for _, key := range keys {
			delete(a.pinned, key)
		}
	}
}

func (a *ahead[K, V]) pin(keys []K) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return ErrClosed
	}
	for _, key := range keys {
		a.pinned[key] = backoff{}
	}
	if a.pinTimer == nil {
		a.pinTimer = time.AfterFunc(0, a.visitPinned)
	} else {
		a.pinTimer.Reset(0)
	}
	return nil
}

func (a *ahead[K, V]) visitPinned() {
	a.mu.Lock()
	keys := slices.Collect(maps.Keys(a.pinned))
	switch {
	case a.pinTimer == nil:
	case len(keys) == 0:
		a.pinTimer.Stop()
		a.pinTimer = nil
	default:
		a.pinTimer.Reset(max(min(share(a.c.opts.TTL, a.c.opts.RefreshAhead/4), maxPinInterval), minDuration))
	}
	a.mu.Unlock()
	for _, key := range keys {
		a.visit(key, true)
	}
}

// visit refreshes the key's copy if that is due, and with pinned also if there is none.
func (a *ahead[K, V]) visit(key K, pinned bool) {
	c := a.c
	r := reader[V]{ctx: context.Background(), kind: flight.Load, began: clock.Now()}
	var cp localCopy[K, V]
	found := c.findCopy(&cp, key, 0)
	if found && pinned {
		cp.entry.NoteUse()
	}
	switch {
	case found && !cp.absent() && r.began >= c.renewalTime(&cp.life):
		c.startRefresh(&r, key, replacing(&cp.result, true))
	case !pinned:
	case !found && !a.mayReload(key, r.began):
	case !found || !c.servable(&cp, r.began):
		c.startRefresh(&r, key, refresh{replaces: cp.fetched})
	case !cp.absent():
		c.refreshIfDue(&r, key, &cp.result, cp.stale)
	}
}

func (a *ahead[K, V]) mayReload(key K, now clock.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	b, ok := a.pinned[key]
	if !ok || now < b.until {
		return false
	}
	if now.Sub(b.until) > lastBackoff {
		b = backoff{}
	}
	a.pinned[key] = b.longer()
	return true
}

// invalidated lets a pinned key be reloaded at once.
func (a *ahead[K, V]) invalidated(key K) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, ok := a.pinned[key]; ok {
		a.pinned[key] = backoff{}
	}
}

func (a *ahead[K, V]) invalidatedAll() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for key := range a.pinned {
		a.pinned[key] = backoff{}
	}
}

// arm sets the key's timer.
func (a *ahead[K, V]) arm(key K, at clock.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	wait, old := at.Sub(clock.Now()), a.timers[key]
	if a.closed || wait <= 0 || old != nil && old.at == at {
		return
	}
	if old != nil {
		old.timer.Stop()
	}
	next := &renewal{at: at}
	next.timer = time.AfterFunc(wait, func() {
		a.mu.Lock()
		if a.timers[key] == next {
			delete(a.timers, key)
		}
		a.mu.Unlock()
		a.visit(key, false)
	})
	if a.timers[key] = next; len(a.timers) >= a.pruneAt {
		a.prune()
	}
}

// prune stops the timers of keys that have lost their copy, which keeps their number near the cache's.
func (a *ahead[K, V]) prune() {
	for key, r := range a.timers {
		if a.c.copies.Find(key) == nil {
			r.timer.Stop()
			delete(a.timers, key)
		}
	}
	a.pruneAt = max(2*len(a.timers), minPruneAt)
}

func (a *ahead[K, V]) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range a.timers {
		r.timer.Stop()
	}
	if a.pinTimer != nil {
		a.pinTimer.Stop()
	}
	a.closed, a.timers, a.pinned, a.pinTimer = true, nil, nil, nil
}
