// Package metricstest sets up what the tests of both exporters watch.
package metricstest

import (
	"cmp"
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/redisstore"
)

// Options configures a Cache.
type Options = larder.Options[string, string]

// Cache holds strings.
type Cache = larder.Cache[string, string]

var quiet = slog.New(slog.DiscardHandler)

// Store returns a store so patient that a busy machine changes no count.
func Store(t *testing.T, server *testserver.Server, prefix string) *redisstore.Store {
	t.Helper()
	store, err := redisstore.New(server.Client(), redisstore.Options{Prefix: prefix, Timeout: time.Minute, MaxLag: time.Hour, Logger: quiet})
	Check(t, err)
	t.Cleanup(func() { _ = store.Close() })
	Check(t, store.Sync(t.Context()))
	return store
}

// Open returns a cache whose loader, unless it is given one, returns the key.
func Open(t *testing.T, opts Options) *Cache {
	t.Helper()
	opts.TTL, opts.Logger = cmp.Or(opts.TTL, time.Hour), quiet
	if opts.Load == nil && opts.LoadMany == nil {
		opts.Load = func(_ context.Context, key string) (string, error) { return key, nil }
	}
	c, err := larder.New(opts)
	Check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// Read gets the keys, one by one.
func Read(ctx context.Context, t *testing.T, c *Cache, keys ...string) {
	t.Helper()
	for _, key := range keys {
		if _, err := c.Get(ctx, key); err != nil {
			t.Error(err)
		}
	}
}

// Check ends the test on an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
