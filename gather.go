package larder

import (
	"slices"
	"sync"
	"time"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
)

const (
	missWindow    = 2 * time.Millisecond
	refreshWindow = 10 * time.Millisecond
)

// gatherer joins the misses of separate calls into batches for LoadMany.
//
// A miss leaves at once unless a batch left within the window, or still waits for a slot.
// So a lone miss is not delayed, and batches grow just when the source is busy.
type gatherer[K comparable, V any] struct {
	c      *Cache[K, V]
	window time.Duration
	// patient is set for refreshes, which nobody waits for. Even a lone one lets the window pass.
	patient bool

	mu      sync.Mutex // guards the fields below
	open    []*flightOf[K, V]
	lastOut clock.Time
	waiting int // dispatches that do not have their slots yet
	timer   *time.Timer
}

// batchSize returns how many flights like f one call of the loader can serve.
func (c *Cache[K, V]) batchSize(f *flightOf[K, V]) int {
	if c.opts.LoadMany == nil || f.Task.load != nil {
		return 1
	}
	return c.opts.MaxBatch
}

// gather takes over flights of one call that can share a load with others, and reports whether it did.
func (c *Cache[K, V]) gather(flights []*flightOf[K, V]) bool {
	switch f := flights[0]; {
	case c.batchSize(f) == 1 || f.Kind == flight.Passive:
		return false
	case f.Kind == flight.Refresh:
		return c.dueRefreshes.add(flights)
	default:
		return c.misses.add(flights)
	}
}

func (g *gatherer[K, V]) add(flights []*flightOf[K, V]) bool {
	g.mu.Lock()
	// A loader that waits for these lends them its slot, which it cannot do while they sit here.
	if slices.ContainsFunc(flights, func(f *flightOf[K, V]) bool { return f.Task.dependents.any() }) {
		g.mu.Unlock()
		return false
	}
	if g.patient && len(g.open) == 0 {
		g.lastOut = clock.Now()
	}
	g.open = append(g.open, flights...)
	g.mu.Unlock()
	g.send(false)
	return true
}

// send dispatches the open batch if its time has come.
func (g *gatherer[K, V]) send(force bool) {
	if batch := g.take(force, 0); batch != nil {
		g.dispatch(batch)
	}
}

// dispatch leaves what has gathered meanwhile to another goroutine, since this one may have more of its own to fetch.
func (g *gatherer[K, V]) dispatch(batch []*flightOf[K, V]) {
	g.c.dispatch(batch, false)
	if next := g.take(false, -1); next != nil {
		go g.dispatch(next)
	}
}

// take adds waitingChange to the count of waiting dispatches, and returns the open batch if its time has come.
func (g *gatherer[K, V]) take(force bool, waitingChange int) []*flightOf[K, V] {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting += waitingChange
	if len(g.open) == 0 {
		return nil
	}
	now := clock.Now()
	if g.timer != nil {
		g.timer.Stop()
	}
	if !force && len(g.open) < g.c.opts.MaxBatch {
		if g.waiting > 0 {
			return nil
		}
		if left := g.lastOut.Add(g.window).Sub(now); left > 0 {
			g.timer = time.AfterFunc(left, func() { g.send(false) })
			return nil
		}
	}
	batch := g.open
	g.open, g.lastOut = nil, now
	g.waiting++
	return batch
}

// flush sends the open batch now, because a loader has begun to wait for one of the cache's flights.
func (g *gatherer[K, V]) flush() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.open) > 0 {
		go g.send(true)
	}
}
