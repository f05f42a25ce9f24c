package bench

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/redisstore"
)

// BenchmarkLocalHit times a Get that hits in process memory, with a Store attached, beside
// otter. Both have a TTL and counters, and share their values with the caller.
func BenchmarkLocalHit(b *testing.B) {
	rdb := redis.NewClient(&redis.Options{Addr: testserver.Redis(b).Addr})
	defer rdb.Close()
	store, err := redisstore.New(rdb, redisstore.Options{})
	if err != nil {
		b.Fatal(err)
	}
	defer store.Close()

	compareHits(b, store, "string", stringKey)
	compareHits(b, store, "integer", integerKey)
	compareHits(b, store, "struct", structKey)
}

func compareHits[K comparable](b *testing.B, store *redisstore.Store, name string, key func(int) K) {
	b.Helper()
	cache, err := larder.New(larder.Options[K, *row]{
		Name:        name,
		Store:       store,
		TTL:         localTTL,
		MaxEntries:  localKeys,
		ShareValues: true,
		Load:        func(context.Context, K) (*row, error) { return &row{}, nil },
	})
	if err != nil {
		b.Fatal(err)
	}
	defer cache.Close()

	b.Run(name+"/larder", func(b *testing.B) {
		ctx := b.Context()
		// Once the link is up, no copy is discarded for having come before it.
		if err := store.Sync(ctx); err != nil {
			b.Fatal(err)
		}
		for i := range localKeys {
			if _, err := cache.Get(ctx, key(i)); err != nil {
				b.Fatal(err)
			}
		}
		before := cache.Stats().LocalHits
		timeHits(b, zipfRequests(key), func(k K) bool {
			_, err := cache.Get(ctx, k)
			return err == nil
		})
		b.ReportMetric(100*float64(cache.Stats().LocalHits-before)/float64(b.N), "local-%")
	})
	b.Run(name+"/otter", func(b *testing.B) { otterHits(b, key) })
}
