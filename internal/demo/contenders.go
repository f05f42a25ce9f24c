package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/redisstore"
)

// instance is one service process's view of the catalog.
type instance interface {
	get(ctx context.Context, id int64) (product, error)
	invalidate(ctx context.Context, id int64) error
	close() error
}

// contender is a way of caching. start returns an instance ready for traffic.
type contender struct {
	name  string
	start func(context.Context, *run) (instance, error)
}

var contenders = []contender{
	{"LRU", startLRU},
	{"Larder", startLarder},
}

// lruInstance is plain cache-aside: look in memory, else query and remember.
// Entries carry their own deadline because the library's expiring LRU starts a
// goroutine that nothing can stop.
type lruInstance struct {
	entries *lru.Cache[int64, lruEntry]
	db      *database
	ttl     time.Duration
}

type lruEntry struct {
	product product
	expires time.Time
}

func startLRU(_ context.Context, r *run) (instance, error) {
	entries, err := lru.New[int64, lruEntry](r.script.capacity)
	if err != nil {
		return nil, err
	}
	return &lruInstance{entries: entries, db: r.db, ttl: r.script.ttl}, nil
}

func (c *lruInstance) get(ctx context.Context, id int64) (product, error) {
	if entry, ok := c.entries.Get(id); ok && time.Now().Before(entry.expires) {
		return entry.product, nil
	}
	p, err := c.db.product(ctx, id)
	if err == nil {
		c.entries.Add(id, lruEntry{product: p, expires: time.Now().Add(c.ttl)})
	}
	return p, err
}

func (c *lruInstance) invalidate(_ context.Context, id int64) error {
	c.entries.Remove(id)
	return nil
}

func (c *lruInstance) close() error { return nil }

// larderInstance is Larder with the LRU's capacity and TTL, and defaults for
// everything else.
type larderInstance struct {
	client *redis.Client
	store  *redisstore.Store
	cache  *larder.Cache[int64, product]
}

func startLarder(ctx context.Context, r *run) (instance, error) {
	logger := slog.New(slog.NewTextHandler(&r.warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	options := r.redis.options
	if r.script.hasOutage {
		options.Dialer = r.outage.dialer(options)
	}
	client := redis.NewClient(&options)
	store, err := redisstore.New(client, redisstore.Options{Prefix: r.prefix, MaxLag: r.script.maxLag, Logger: logger})
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	cache, err := larder.New(larder.Options[int64, product]{
		Name:       "product",
		Store:      store,
		TTL:        r.script.ttl,
		MaxEntries: r.script.capacity,
		Load:       r.db.product,
		Logger:     logger,
	})
	if err != nil {
		return nil, errors.Join(err, store.Close(), client.Close())
	}
	c := &larderInstance{client: client, store: store, cache: cache}
	if err := c.awaitLink(ctx); err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

// awaitLink is the instance's readiness probe. Larder would work without the
// link, but then the demo would measure an outage that it never announced.
func (c *larderInstance) awaitLink(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	for {
		err := c.store.Sync(ctx)
		if err == nil {
			return nil
		}
		if !sleepUntil(ctx, time.Now().Add(20*time.Millisecond)) {
			return fmt.Errorf("cannot subscribe and publish on Redis: %w", err)
		}
	}
}

func (c *larderInstance) get(ctx context.Context, id int64) (product, error) {
	return c.cache.Get(ctx, id)
}

func (c *larderInstance) invalidate(ctx context.Context, id int64) error {
	return c.cache.Invalidate(ctx, id)
}

func (c *larderInstance) close() error {
	return errors.Join(c.cache.Close(), c.store.Close(), c.client.Close())
}
