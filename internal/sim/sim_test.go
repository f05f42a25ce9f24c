package sim

import (
	"context"
	"errors"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/larder/larder/internal/trace"
)

func load(t *testing.T, text string) *Traffic {
	t.Helper()
	traffic, err := Load(trace.Read(strings.NewReader(text)))
	if err != nil {
		t.Fatal(err)
	}
	return traffic
}

func hitsOf(t *testing.T, traffic *Traffic, c cache) int {
	t.Helper()
	hits, err := traffic.replay(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	return hits
}

// mostHits tries every choice of what to keep.
func mostHits(requests []int32, capacity int) int {
	best := map[uint]int{0: 0}
	for _, key := range requests {
		after := map[uint]int{}
		for held, hits := range best {
			hits += int(held >> key & 1)
			offered := held | 1<<key
			for kept := range offered + 1 {
				if kept&^offered == 0 && bits.OnesCount(kept) <= capacity {
					after[kept] = max(after[kept], hits)
				}
			}
		}
		best = after
	}
	return best[0]
}

func TestTheOptimumEqualsAnExhaustiveSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 50 {
		traffic := &Traffic{keys: 5}
		for range 1 + random.IntN(200) {
			traffic.requests = append(traffic.requests, random.Int32N(5))
		}
		capacity := 1 + random.IntN(4)
		got := hitsOf(t, traffic, newBelady(traffic, int64(capacity), traffic.nextUses()))
		if want := mostHits(traffic.requests, capacity); got != want {
			t.Fatalf("%v at capacity %d: %d hits, want %d", traffic.requests, capacity, got, want)
		}
	}
}

func TestEveryPolicyCountsBytes(t *testing.T) {
	// Both small keys fit, and the large one never does. Key a takes its largest size.
	traffic := load(t, "key,size\n"+strings.Repeat("a,10\nb,1000\nlarge,9000\na,1000\n", 10))
	report, err := Run(t.Context(), traffic, Config{Capacities: []Capacity{{percent: 100}, {amount: 4000}, {amount: 900}}})
	if err != nil {
		t.Fatal(err)
	}
	if want := []int64{900, 4000, 11000 + 3*report.EntryOverhead}; !slices.Equal(report.Capacities, want) {
		t.Errorf("capacities %v, want %v", report.Capacities, want)
	}
	for _, p := range report.Policies {
		if want := []int{0, 28, 37}; !slices.Equal(p.Hits, want) {
			t.Errorf("%s: hits %v, want %v", p.Name, p.Hits, want)
		}
	}
}

func TestRunStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := Run(ctx, load(t, "a\n"), Config{Progress: func(int, int, string) { cancel() }})
	cancel()
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
