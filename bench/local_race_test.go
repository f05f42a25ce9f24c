package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	// turn is how long a contender runs in each round.
	turn = 30 * time.Millisecond
	// batch is how many operations run between looks at the clock.
	batch = 1024
	// allHit names the failures in a row that should have none.
	allHit = "missed"
)

type (
	keyFunc[K comparable] func(int) K
	tenantKey             struct {
		Tenant string
		ID     int64
	}
)

func stringKey(i int) string    { return fmt.Sprintf("product:%08d", i) }
func integerKey(i int) uint64   { return uint64(i) }
func structKey(i int) tenantKey { return tenantKey{"acme", int64(i)} }

func (key keyFunc[K]) first(n int) []K {
	keys := make([]K, n)
	for i := range keys {
		keys[i] = key(i)
	}
	return keys
}

// zipf draws from n keys by Zipf's law with exponent 0.99, which is below what rand.Zipf allows.
func (key keyFunc[K]) zipf(n, count int) []K {
	keys, cumulative, sum := key.first(n), make([]float64, n), 0.0
	for i := range keys {
		sum += math.Pow(float64(i+1), -0.99)
		cumulative[i] = sum
	}
	rng := rand.New(rand.NewPCG(1, 2))
	// Or the popular keys would be neighbours in memory.
	rng.Shuffle(n, func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	requests := make([]K, count)
	for i := range requests {
		rank, _ := slices.BinarySearch(cumulative, rng.Float64()*sum)
		requests[i] = keys[rank]
	}
	return requests
}

// job is a list of operations, of which run does a range.
type job struct {
	len int
	run func(from, to int) (failed int)
}

func repeat[K any](requests []K, op func(K) bool) job {
	return job{len(requests), func(from, to int) (failed int) {
		for _, k := range requests[from:to] {
			if !op(k) {
				failed++
			}
		}
		return failed
	}}
}

type entrant struct {
	name string
	job
	settle func() // may be nil
}

// score is what an entrant has done so far.
type score struct {
	nanos       []float64 // of wall time for each operation, by round
	ops, failed atomic.Int64
	allocs      uint64
	next        []int // each goroutine's place in its part of the job
}

// race gives the entrants turns, so that a noisy spell falls on all alike, first on one goroutine
// and then on every core. It reports median times, and the median of the rounds' ratios of the
// second entrant's time to the first's.
func race(b *testing.B, failure string, entrants []entrant) {
	b.Helper()
	runtime.GC()
	for _, goroutines := range slices.Compact([]int{1, runtime.GOMAXPROCS(0)}) {
		b.Run(strconv.Itoa(goroutines), func(b *testing.B) {
			scores := make([]score, len(entrants))
			for b.Loop() {
				for i, e := range entrants {
					scores[i].takeTurn(e.job, goroutines)
					if e.settle != nil {
						e.settle() // Or its backlog would slow the next entrant.
					}
				}
			}
			report(b, failure, entrants, scores)
		})
	}
}

func (s *score) takeTurn(j job, goroutines int) {
	if s.next == nil {
		s.next = make([]int, goroutines)
	}
	var before, after runtime.MemStats
	var wg sync.WaitGroup
	runtime.ReadMemStats(&before)
	opsBefore, began := s.ops.Load(), time.Now()
	for g := range goroutines {
		wg.Go(func() {
			part, next, ops, failed := j.len/goroutines/batch*batch, s.next[g], 0, 0
			for ; time.Since(began) < turn; next, ops = (next+batch)%part, ops+batch {
				failed += j.run(g*part+next, g*part+next+batch)
			}
			s.next[g] = next
			s.ops.Add(int64(ops))
			s.failed.Add(int64(failed))
		})
	}
	wg.Wait()
	s.nanos = append(s.nanos, float64(time.Since(began))/float64(s.ops.Load()-opsBefore))
	runtime.ReadMemStats(&after)
	s.allocs += after.Mallocs - before.Mallocs
}

func report(b *testing.B, failure string, entrants []entrant, scores []score) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	for i, e := range entrants {
		s := &scores[i]
		ops := float64(s.ops.Load())
		b.ReportMetric(median(s.nanos), e.name+"-ns")
		if failed := s.failed.Load(); failed > 0 {
			b.ReportMetric(100*float64(failed)/ops, e.name+"-"+failure+"-%")
		}
		if i == 0 {
			b.ReportMetric(math.Round(100*float64(s.allocs)/ops)/100, e.name+"-allocs")
		}
	}
	if len(entrants) > 1 {
		ratios := slices.Clone(scores[1].nanos)
		for round := range ratios {
			ratios[round] /= scores[0].nanos[round]
		}
		b.ReportMetric(median(ratios), entrants[1].name+"/"+entrants[0].name)
	}
}

func median(xs []float64) float64 { return slices.Sorted(slices.Values(xs))[len(xs)/2] }
