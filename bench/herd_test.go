package bench

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/redisstore"
)

const (
	instances = 30
	callers   = 100
	loadTime  = 40 * time.Millisecond
)

// newInstance returns a cache with its own store and connections.
func newInstance[K comparable, V any](b *testing.B, server *testserver.Server, opts larder.Options[K, V]) *larder.Cache[K, V] {
	b.Helper()
	store, err := redisstore.New(server.Client(), redisstore.Options{})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = store.Close() })
	opts.Name, opts.Store = "bench", store
	cache, err := larder.New(opts)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = cache.Close() })
	return cache
}

func newFleet[K comparable, V any](b *testing.B, opts larder.Options[K, V]) []*larder.Cache[K, V] {
	b.Helper()
	server := testserver.Redis(b)
	fleet := make([]*larder.Cache[K, V], instances)
	for i := range fleet {
		fleet[i] = newInstance(b, server, opts)
	}
	return fleet
}

// stampede releases every caller of every instance at once, and returns how long each call took, sorted.
func stampede[C any](b *testing.B, fleet []C, call func(C) error) []time.Duration {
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
			if err := call(fleet[i%len(fleet)]); err != nil {
				b.Error(err)
			}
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
		waits := stampede(b, fleet, func(c *larder.Cache[int, int]) error {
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
