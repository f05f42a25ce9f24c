package larder

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
)

const (
	// maxHotKeys is how many of its hottest keys a process shares, and how many a new one fetches.
	maxHotKeys   = 20_000
	hotKeysBatch = 250
	firstShare   = 5 * time.Second
	shareEvery   = 30 * time.Second
	// startLimit bounds what Ready waits for.
	startLimit = 5 * time.Second
)

// Warm reads the keys so that they are cached, with at most half of the load slots. It reports to
// [Options.WarmProgress], and goes on after a failure. Its error gives their number and the first of them.
func (c *Cache[K, V]) Warm(ctx context.Context, keys iter.Seq[K]) error {
	if !c.opts.hasLoader() {
		return c.wrap(errors.New("Warm needs Options.Load or LoadMany"))
	}
	size := 1
	if c.opts.LoadMany != nil {
		size = c.opts.MaxBatch
	}

	var mu sync.Mutex // guards the counts and first, and serializes WarmProgress
	var done, failed int
	var first error
	var running sync.WaitGroup
	turns := make(chan struct{}, c.opts.Budget.slots.BackgroundLimit())
	var batch []lookup[K, V]
	send := func() {
		lookups := batch
		batch = nil
		turns <- struct{}{}
		running.Go(func() {
			defer func() { <-turns }()
			c.read(ctx, lookups, flight.Load, nil)
			mu.Lock()
			defer mu.Unlock()
			for i := range lookups {
				if l := &lookups[i]; l.err != nil && !isAbsence(l.err) {
					if failed++; first == nil {
						first = l.err
					}
				}
			}
			if done += len(lookups); c.opts.WarmProgress != nil {
				c.opts.WarmProgress(done, failed)
			}
		})
	}

	var stopped error
	for key := range keys {
		if stopped = errors.Join(ctx.Err(), context.Cause(c.life)); stopped != nil {
			batch = nil
			break
		}
		if batch = append(batch, lookup[K, V]{key: key}); len(batch) == size {
			send()
		}
	}
	if len(batch) > 0 {
		send()
	}
	running.Wait()

	if stopped == nil && failed > 0 {
		return fmt.Errorf("larder: %d of %d keys were not warmed, the first with: %w", failed, done, first)
	}
	return c.wrap(stopped)
}

// Ready waits until the cache has done what it does at the start: fetch the fleet's hottest keys with
// [Options.WarmStart], and build the filter of [Options.KnownKeys]. That is five seconds after New at most.
// Reads work before then too, so it fails only if ctx ends or the cache is closed.
func (c *Cache[K, V]) Ready(ctx context.Context) error {
	if c.ready != nil && !isClosed(c.ready.Done()) {
		select {
		case <-c.ready.Done():
		case <-ctx.Done():
			return c.wrap(ctx.Err())
		}
	}
	return c.wrap(context.Cause(c.life))
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// startUp begins the background work of a new cache. Close stops it.
func (c *Cache[K, V]) startUp() {
	if !c.opts.WarmStart && c.filter == nil {
		return
	}
	var markReady context.CancelFunc
	c.ready, markReady = context.WithTimeout(c.life, startLimit)
	if c.filter != nil {
		go c.filter.maintain()
	}
	c.background.Go(func() {
		if c.opts.WarmStart {
			c.fetchHotKeys(c.ready)
		}
		if c.filter != nil {
			select {
			case <-c.filter.tried:
			case <-c.ready.Done():
			}
		}
		markReady()
		for wait := firstShare; c.opts.WarmStart && clock.Sleep(c.life, jitter(wait)); wait = shareEvery {
			c.shareHotKeys()
		}
	})
}

func (c *Cache[K, V]) shareHotKeys() {
	var texts []string
	for _, key := range c.copies.Hottest(maxHotKeys) {
		if text, err := c.keys.Encode(key); err == nil {
			texts = append(texts, text)
		}
	}
	if len(texts) == 0 {
		return
	}
	if err := c.shelf.ShareHotKeys(texts); err != nil {
		c.log.Warn("larder: the hottest keys were not shared", "error", err)
	}
}

// fetchHotKeys fills process memory from Redis, hottest first, until it is full. It never loads.
func (c *Cache[K, V]) fetchHotKeys(ctx context.Context) {
	limit := maxHotKeys
	if c.opts.MaxEntries > 0 {
		limit = min(limit, c.opts.MaxEntries)
	}
	texts, err := c.shelf.HotKeys(ctx, limit)
	if err != nil && !c.closed() {
		c.log.Warn("larder: no warm start, since the hottest keys could not be read", "error", err)
	}
	for chunk := range slices.Chunk(texts, hotKeysBatch) {
		if ctx.Err() != nil || c.copies.Stats().Evictions > 0 {
			return
		}
		lookups := make([]lookup[K, V], 0, len(chunk))
		for _, text := range chunk {
			if key, err := c.keys.Decode(text); err == nil {
				lookups = append(lookups, lookup[K, V]{key: key})
			}
		}
		c.read(ctx, lookups, flight.Peek, nil)
	}
}
