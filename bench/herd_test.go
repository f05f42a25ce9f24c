package bench

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/redisstore"
)

const (
	instances = 30
	callers   = 100
	loadTime  = 40 * time.Millisecond
)

// startFleet returns caches that each have their own store and connections, and a way to stop them all at once.
func startFleet[K comparable, V any](b *testing.B, server *testserver.Server, opts larder.Options[K, V]) (fleet []*larder.Cache[K, V], stop func()) {
	b.Helper()
	var stops []func()
	stop = sync.OnceFunc(func() { together(stops, func(_ int, stop func()) { stop() }) })
	b.Cleanup(stop)
	for range instances {
		rdb := redis.NewClient(&redis.Options{Addr: server.Addr})
		store, err := redisstore.New(rdb, redisstore.Options{})
		check(b, err)
		opts.Name, opts.Store = "bench", store
		cache, err := larder.New(opts)
		check(b, err)
		fleet = append(fleet, cache)
		stops = append(stops, func() { expect(b, errors.Join(cache.Close(), store.Close(), rdb.Close())) })
	}
	return fleet, stop
}

func newFleet[K comparable, V any](b *testing.B, opts larder.Options[K, V]) []*larder.Cache[K, V] {
	b.Helper()
	fleet, _ := startFleet(b, testserver.Redis(b), opts)
	return fleet
}

// together calls do for all items at once, and waits.
func together[T any](items []T, do func(i int, item T)) {
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { do(i, item) })
	}
	running.Wait()
}

// expect is check for any goroutine. It reports only the first failure, since thousands may follow.
func expect(b *testing.B, err error) {
	if err != nil && !b.Failed() {
		b.Error(err)
	}
}

// stampede releases every caller of every instance at once, and returns how long each call took, sorted.
func stampede[C any](b *testing.B, fleet []C, call func(instance C, caller int) error) []time.Duration {
	b.Helper()
	waits := make([]time.Duration, len(fleet)*callers)
	var ready, done sync.WaitGroup
	var start time.Time
	release := make(chan struct{})
	for i := range waits {
		ready.Add(1)
		done.Go(func() {
			ready.Done()
			<-release
			expect(b, call(fleet[i%len(fleet)], i/len(fleet)))
			waits[i] = time.Since(start)
		})
	}
	ready.Wait()
	start = time.Now()
	close(release)
	done.Wait()
	slices.Sort(waits)
	return waits
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// BenchmarkColdKey has 30 instances with 100 callers each ask for one cold key. It reports
// how much longer than the load the slowest caller waited: in the median round, and in the worst.
func BenchmarkColdKey(b *testing.B) {
	var loads, took atomic.Int64
	fleet := newFleet(b, larder.Options[int, int]{TTL: time.Hour, Load: func(_ context.Context, key int) (int, error) {
		start := time.Now()
		time.Sleep(loadTime)
		loads.Add(1)
		took.Store(int64(time.Since(start)))
		return key, nil
	}})

	var extra []time.Duration
	for key := 0; b.Loop(); key++ {
		waits := stampede(b, fleet, func(c *larder.Cache[int, int], _ int) error {
			_, err := c.Get(context.Background(), key)
			return err
		})
		extra = append(extra, waits[len(waits)-1]-time.Duration(took.Load()))
	}
	slices.Sort(extra)
	b.ReportMetric(float64(loads.Load())/float64(len(extra)), "loads/key")
	b.ReportMetric(millis(extra[len(extra)/2]), "median-extra-ms")
	b.ReportMetric(millis(extra[len(extra)-1]), "worst-extra-ms")
}
