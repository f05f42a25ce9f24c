// Package bench measures Larder beside other caches.
package bench

import (
	"context"
	"runtime"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/redisstore"
)

const (
	small = 10_000
	large = 1_000_000
)

// BenchmarkLocal is the table in docs/performance.md. Its names are row/key/goroutines, and
// -benchtime counts rounds:
//
//	go test -run '^$' -bench 'Local/^(set|load)$/string' -benchtime 7x -contenders 'larder|otter'
func BenchmarkLocal(b *testing.B) {
	texts, integers, structs := rowsFor(stringKey), rowsFor(integerKey), rowsFor(structKey)
	for i, r := range texts {
		b.Run(r.name, func(b *testing.B) {
			b.Run("string", r.run)
			b.Run("integer", integers[i].run)
			b.Run("struct", structs[i].run)
		})
	}
	b.Run("copy", deepCopy)
}

type tableRow struct {
	name string
	run  func(*testing.B)
}

func rowsFor[K comparable](key keyFunc[K]) []tableRow {
	return []tableRow{
		{"hit", func(b *testing.B) { key.hits(b, small, setup{}) }},
		{"store", func(b *testing.B) { key.hits(b, small, setup{store: newStore(b), loading: true}) }},
		{"busy", func(b *testing.B) { key.hits(b, small, setup{ctx: busyRequest(b)}) }},
		{"million", func(b *testing.B) { key.hits(b, large, setup{}) }},
		{"mixed", key.mixed},
		{"set", key.evictingSets},
		{"load", key.getOrLoad},
		{"overhead", key.overhead},
	}
}

// hits leaves room to spare, since a cache that bounds each shard would otherwise lose some keys.
func (key keyFunc[K]) hits(b *testing.B, n int, s setup) {
	s.capacity = 2 * n
	keys, requests := key.first(n), key.zipf(n, max(2*n, 1<<16))
	var entrants []entrant
	for _, c := range contenders[K](s) {
		cache := c.open(b, s)
		cache.fill(keys)
		entrants = append(entrants, entrant{c.name, repeat(requests, cache.get), cache.settle})
	}
	race(b, allHit, entrants)
}

func (key keyFunc[K]) mixed(b *testing.B) {
	s := setup{capacity: 2 * small}
	keys, requests := key.first(small), key.zipf(small, 1<<16)
	var entrants []entrant
	for _, c := range contenders[K](s) {
		cache := c.open(b, s)
		cache.fill(keys)
		entrants = append(entrants, entrant{c.name, job{len(requests), func(from, to int) (failed int) {
			for i, k := range requests[from:to] {
				if i%4 == 3 {
					cache.set(k)
				} else if !cache.get(k) {
					failed++
				}
			}
			return failed
		}}, cache.settle})
	}
	race(b, allHit, entrants)
}

// evictingSets goes round so many keys that at most 2% of the writes find theirs present.
func (key keyFunc[K]) evictingSets(b *testing.B) {
	s := setup{capacity: small, evicting: true}
	keys := key.first(1 << 19)
	var entrants []entrant
	for _, c := range contenders[K](s) {
		cache := c.open(b, s)
		cache.fill(keys[:2*small])
		entrants = append(entrants, entrant{c.name, repeat(keys, cache.set), cache.settle})
	}
	race(b, "dropped", entrants)
}

func (key keyFunc[K]) getOrLoad(b *testing.B) {
	s := setup{capacity: small, evicting: true, loading: true}
	requests := key.zipf(10*small, 1<<20)
	var entrants []entrant
	for _, c := range contenders[K](s) {
		cache := c.open(b, s)
		cache.fill(requests[len(requests)-10*small:])
		entrants = append(entrants, entrant{c.name, repeat(requests, cache.get), cache.settle})
	}
	race(b, allHit, entrants)
}

// overhead is the live heap of a full cache for each entry, with the key's and the value's own
// words but not what they point to.
func (key keyFunc[K]) overhead(b *testing.B) {
	for _, size := range []struct {
		name string
		n    int
	}{{"10k", small}, {"100k", 10 * small}, {"1M", large}} {
		b.Run(size.name, func(b *testing.B) {
			s, keys, measured := setup{capacity: size.n}, key.first(size.n), false
			for b.Loop() {
				if measured {
					continue // Once is exact, and the caches stay open until the end.
				}
				for _, c := range contenders[K](s) {
					before := liveHeap()
					cache := c.open(b, s)
					cache.fill(keys)
					b.ReportMetric((liveHeap()-before)/float64(cache.len()), c.name+"-B")
				}
				measured = true
			}
			runtime.KeepAlive(keys)
			b.ReportMetric(0, "ns/op")
		})
	}
}

// liveHeap collects twice, because pools and finalizers keep memory through one cycle.
func liveHeap() float64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func newStore(b *testing.B) *redisstore.Store {
	b.Helper()
	rdb := redis.NewClient(&redis.Options{Addr: testserver.Redis(b).Addr})
	b.Cleanup(func() { _ = rdb.Close() })
	store, err := redisstore.New(rdb, redisstore.Options{})
	check(b, err)
	b.Cleanup(func() { _ = store.Close() })
	return store
}

// busyRequest returns a context like a request's. Until the benchmark ends, a load is running
// in another cache, so that each read must find out whether a loader is making it.
func busyRequest(b *testing.B) context.Context {
	b.Helper()
	started := make(chan struct{})
	other, err := larder.New(larder.Options[int, int]{
		TTL:         localTTL,
		LoadTimeout: localTTL,
		Load: func(ctx context.Context, _ int) (int, error) {
			close(started)
			<-ctx.Done()
			return 0, ctx.Err()
		},
	})
	check(b, err)
	b.Cleanup(func() { _ = other.Close() })
	go func() { _, _ = other.Get(context.Background(), 0) }() // Close ends it.
	<-started

	type requestKey int
	ctx, cancel := context.WithTimeout(context.Background(), localTTL)
	b.Cleanup(cancel)
	return context.WithValue(context.WithValue(context.WithValue(context.WithValue(ctx,
		requestKey(0), "server"), requestKey(1), "span"), requestKey(2), "user"), requestKey(3), "logger")
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
