// Package sim replays a trace through caches of several policies and
// capacities: the real local tier, models of Redis, and Belady's optimum.
package sim

import (
	"cmp"
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/local"
)

// DefaultRate is the requests a second assumed of a trace with no times.
const DefaultRate = 1000

// Config says what to simulate. The zero Config has the defaults.
type Config struct {
	Capacities []Capacity
	// Rate is in requests a second. It replaces the trace's own times.
	Rate int
	// Progress is called before each replay, by one goroutine at a time.
	Progress func(started, total int, label string)
}

// cache is one policy at one capacity.
type cache interface {
	// read reports whether request i hits. After a miss it offers the key a place.
	read(i int) bool
	close()
}

type policy struct {
	name string
	open func(capacity int64) cache
}

const optimumName = "optimum"

func (t *Traffic) policies(rate int) []policy {
	next := t.nextUses()
	return []policy{
		{"TinyLFU", func(c int64) cache { return newTier(t, c, local.TinyLFU) }},
		{"LRU", func(c int64) cache { return newTier(t, c, local.LRU) }},
		{"LFU", func(c int64) cache { return newTier(t, c, local.LFU) }},
		{optimumName, func(c int64) cache { return newBelady(t, c, next) }},
		{"Redis LRU", func(c int64) cache { return newRedis(t, c, rate, allKeysLRU) }},
		{"Redis LFU", func(c int64) cache { return newRedis(t, c, rate, allKeysLFU) }},
	}
}

// Run replays the traffic for each policy and capacity, from an empty cache.
func Run(ctx context.Context, t *Traffic, c Config) (*Report, error) {
	capacities, err := t.resolve(c.Capacities)
	if err != nil {
		return nil, err
	}
	if t.seconds == nil {
		c.Rate = cmp.Or(c.Rate, DefaultRate)
	}
	policies := t.policies(c.Rate)
	report := newReport(t, capacities, c.Rate, len(policies))

	var (
		group   errgroup.Group // its goroutines end with their replay, or with ctx
		mu      sync.Mutex     // guards started, and calls of Progress
		started int
	)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for row, p := range policies {
		curve := Curve{p.name, make([]int, len(capacities)), make([]float64, len(capacities))}
		report.Policies[row] = curve
		for i, capacity := range capacities {
			group.Go(func() error {
				if err := ctx.Err(); err != nil {
					return err
				}
				if c.Progress != nil {
					mu.Lock()
					c.Progress(started, len(policies)*len(capacities), p.name)
					started++
					mu.Unlock()
				}
				hits, err := t.replay(ctx, p.open(capacity))
				curve.Hits[i], curve.HitRatios[i] = hits, float64(hits)/float64(len(t.requests))
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return report, nil
}

func (t *Traffic) replay(ctx context.Context, c cache) (hits int, err error) {
	defer c.close()
	for i := range t.requests {
		if i%(1<<16) == 0 && ctx.Err() != nil {
			return 0, ctx.Err()
		}
		if c.read(i) {
			hits++
		}
	}
	return hits, nil
}

// tier is the real local tier, with entries that never expire.
type tier struct {
	*Traffic
	copies *local.Tier[int32, struct{}]
}

func newTier(t *Traffic, capacity int64, p local.Policy) tier {
	c := local.Config{Policy: p, MaxEntries: int(capacity)}
	if t.sized() {
		c = local.Config{Policy: p, MaxBytes: capacity}
	}
	return tier{t, local.New[int32, struct{}](c)}
}

func (t tier) read(i int) bool {
	key := t.requests[i]
	if t.copies.Hit(key) != nil {
		return true
	}
	t.copies.Put(key, struct{}{}, t.weight(key)-t.overhead, clock.Never, clock.Never, t.copies.Generation())
	return false
}

func (t tier) close() { t.copies.Close() }
