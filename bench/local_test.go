// Package bench measures Larder beside other caches.
package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/maypok86/otter/v2/stats"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/local"
)

const (
	localKeys     = 10_000
	localRequests = 1 << 16
	localTTL      = time.Hour
)

type (
	row       struct{ ID int }
	tenantKey struct {
		Tenant string
		ID     int64
	}
)

func stringKey(i int) string    { return fmt.Sprintf("product:%08d", i) }
func integerKey(i int) uint64   { return uint64(i) }
func structKey(i int) tenantKey { return tenantKey{"acme", int64(i)} }

// zipfRequests draws from localKeys keys by Zipf's law with exponent 0.99, which is below
// what rand.Zipf allows.
func zipfRequests[K any](key func(int) K) []K {
	keys, cumulative, sum := make([]K, localKeys), make([]float64, localKeys), 0.0
	for i := range keys {
		sum += math.Pow(float64(i+1), -0.99)
		keys[i], cumulative[i] = key(i), sum
	}
	rng := rand.New(rand.NewPCG(1, 2))
	requests := make([]K, localRequests)
	for i := range requests {
		rank, _ := slices.BinarySearch(cumulative, rng.Float64()*sum)
		requests[i] = keys[rank]
	}
	return requests
}

// timeHits times hit on as many goroutines as -cpu says, and fails on a miss.
func timeHits[K any](b *testing.B, requests []K, hit func(K) bool) {
	b.Helper()
	var start atomic.Uint32
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for i := start.Add(7919); pb.Next(); i++ {
			if k := requests[i%localRequests]; !hit(k) {
				b.Errorf("missed %v", k)
			}
		}
	})
	b.StopTimer()
}

// newOtter returns otter with its defaults, a TTL and its counters.
func newOtter[K comparable](b *testing.B) *otter.Cache[K, *row] {
	b.Helper()
	cache := otter.Must(&otter.Options[K, *row]{
		MaximumSize:      localKeys,
		ExpiryCalculator: otter.ExpiryWriting[K, *row](localTTL),
		StatsRecorder:    stats.NewCounter(),
	})
	b.Cleanup(func() { cache.StopAllGoroutines() })
	return cache
}

func otterHits[K comparable](b *testing.B, key func(int) K) {
	b.Helper()
	cache := newOtter[K](b)
	for i := range localKeys {
		cache.Set(key(i), &row{i})
	}
	timeHits(b, zipfRequests(key), func(k K) bool {
		_, ok := cache.GetIfPresent(k)
		return ok
	})
}

// BenchmarkTierHit times the local tier alone.
func BenchmarkTierHit(b *testing.B) {
	b.Run("string", func(b *testing.B) { tierHits(b, stringKey) })
	b.Run("integer", func(b *testing.B) { tierHits(b, integerKey) })
	b.Run("struct", func(b *testing.B) { tierHits(b, structKey) })
}

func tierHits[K comparable](b *testing.B, key func(int) K) {
	b.Helper()
	tier := local.New[K, *row](local.Config{MaxEntries: localKeys})
	defer tier.Close()
	expires := clock.Now().Add(localTTL)
	for i := range localKeys {
		tier.Put(key(i), &row{i}, 0, expires, expires, tier.Generation())
	}
	timeHits(b, zipfRequests(key), func(k K) bool { return tier.Hit(k) != nil })
}

// BenchmarkEvictingPut puts a new key into a full cache each time.
func BenchmarkEvictingPut(b *testing.B) {
	value := &row{}
	b.Run("tier", func(b *testing.B) {
		tier := local.New[uint64, *row](local.Config{MaxEntries: localKeys})
		defer tier.Close()
		timePuts(b, func(k uint64) {
			expires := clock.Now().Add(localTTL)
			tier.Put(k, value, 0, expires, expires, tier.Generation())
		})
	})
	b.Run("otter", func(b *testing.B) {
		cache := newOtter[uint64](b)
		timePuts(b, func(k uint64) { cache.Set(k, value) })
	})
}

func timePuts(b *testing.B, put func(uint64)) {
	b.Helper()
	for k := range uint64(localKeys) {
		put(k)
	}
	var start atomic.Uint64
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for k := start.Add(1 << 40); pb.Next(); k++ {
			put(k)
		}
	})
}
