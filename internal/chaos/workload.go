//go:build unix

package chaos

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const (
	readers, writers = 24, 16
	// Callers rest after this many steps, so that hits neither drown the other calls nor starve Redis of the cores.
	readerBurst, writerBurst = 24, 6
	rest                     = 2 * time.Millisecond
	batchSize, rereads       = 8, 4
)

// Each cache's share of the reads and of the writes.
var (
	readCaches  = []cacheID{items, items, items, items, pages, pages, users, users, users, users, private, private, news, quotes, sessions, sessions}
	writeCaches = []cacheID{items, items, pages, users, users, users, private, news, quotes, sessions, sessions}
)

// caller makes random calls on one goroutine.
type caller struct {
	*process
	*rand.Rand
}

// work makes calls until stop ends. Readers never write, so that they go on looking while writers are stuck.
func (p *process) work(stop context.Context, seed uint64) {
	var wg sync.WaitGroup
	for i := range uint64(readers + writers) {
		c := caller{p, rand.New(rand.NewPCG(seed, uint64(p.id)<<8|i))}
		step, burst := c.readStep, readerBurst
		if i < writers {
			step, burst = c.writeStep, writerBurst
		}
		wg.Go(func() {
			for n := 1; stop.Err() == nil; n++ {
				ctx, cancel := c.context()
				step(ctx)
				if cancel(); n%burst == 0 {
					time.Sleep(rest)
				}
			}
		})
	}
	wg.Wait()
}

// context now and then gives up in the middle of a call.
func (c caller) context() (context.Context, context.CancelFunc) {
	if c.IntN(400) == 0 {
		return context.WithTimeout(context.Background(), time.Duration(c.Int64N(int64(5*time.Millisecond))))
	}
	return context.Background(), func() {}
}

// key is skewed. Hot keys have the races, and cold ones keep an old value long enough for it to be seen.
func (c caller) key(cache cacheID) uint32 {
	u, keys := c.Float64(), float64(keyCount)
	if cache == news || cache == quotes {
		keys /= 8 // Their expiries would otherwise be most of the loads.
	}
	key := uint32(u * u * u * keys)
	if cache == items && c.IntN(4) == 0 {
		key += keyCount
	}
	return key
}

func (c caller) readStep(ctx context.Context) {
	cache := readCaches[c.IntN(len(readCaches))]
	key := c.key(cache)
	if c.IntN(8) == 0 {
		key = c.latest[cache].Load()
	}
	c.read(ctx, cache, key)
	// A read that races with an invalidation may give an old value. Only the next ones show whether it was kept.
	for range c.IntN(2 * rereads) {
		_, _ = c.get(ctx, cache, key)
	}
}

func (c caller) read(ctx context.Context, cache cacheID, key uint32) {
	switch n := c.IntN(20); {
	case n < 8 || cache == quotes:
		_, _ = c.getInfo(ctx, cache, key)
	case n < 16:
		_, _ = c.get(ctx, cache, key)
	case n < 18:
		c.peek(ctx, cache, key)
	default:
		keys := []uint32{key}
		for len(keys) < batchSize {
			if key := c.key(cache); !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
		c.getMany(ctx, cache, keys)
	}
}

// writeStep reads at once what it has written or synced, since that is when a promise is hardest to keep.
func (c caller) writeStep(ctx context.Context) {
	cache := writeCaches[c.IntN(len(writeCaches))]
	key := c.key(cache)
	setbacks := c.setbacks.Load()
	switch n := c.IntN(2000); {
	case n == 0:
		c.clear(ctx, cache)
	case n < 15:
		cache, key = items, c.key(items)
		c.invalidateTag(ctx, newValue(items, key, c.write(items, key)-1, 0).Tag)
	case n < 800:
		key = c.latest[cache].Load()
		_ = c.sync(ctx)
	case cache == sessions && n < 1800:
		c.set(ctx, key)
	default:
		c.update(ctx, cache, key)
	}
	c.read(context.Background(), cache, key)
	if c.setbacks.Load() > setbacks {
		time.Sleep(25 * rest) // Calls fail at once while a breaker is open, and would outnumber those that Redis takes.
	}
}

// unevenSource makes some loads slow, a few slower than maxLag, and fails some of the quotes.
func unevenSource(maxLag time.Duration) func(cacheID) error {
	return func(c cacheID) error {
		switch n := rand.IntN(10_000); {
		case c == herds:
			time.Sleep(5 * time.Millisecond)
		case n == 0:
			time.Sleep(maxLag * 3 / 2)
		case n < 200:
			time.Sleep(rand.N(10 * time.Millisecond))
		case c == quotes && n < 1500:
			return errSource
		}
		return nil
	}
}

// sweep reads every key, to find any old value that the workload has not.
func (p *process) sweep(ctx context.Context) {
	keys := make([]uint32, 2*keyCount)
	for i := range keys {
		keys[i] = uint32(i)
	}
	p.getMany(ctx, items, keys)
	for _, c := range []cacheID{pages, users, private, sessions} {
		p.getMany(ctx, c, keys[:keyCount])
	}
}
