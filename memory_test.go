package larder_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder/larder"
)

func liveHeap() int64 {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

type order struct {
	Placed   time.Time
	Customer *customer
	Lines    []line
	Notes    map[string]string
}

type customer struct {
	Name   string
	Latest *order // a cycle
}

type line struct {
	SKU   string
	Price *int64
}

var sharedZone = time.FixedZone("shared", 3600)

// newOrder returns an order that holds about n bytes.
func newOrder(n int) *order {
	o := &order{Placed: time.Now().In(sharedZone), Customer: &customer{Name: strings.Repeat("c", n/4)}}
	o.Customer.Latest = o
	for range n / 400 {
		o.Lines = append(o.Lines, line{strings.Repeat("s", 100), new(int64)})
	}
	for i := range n / 800 {
		if o.Notes == nil {
			o.Notes = map[string]string{}
		}
		o.Notes[fmt.Sprint("note ", i)] = strings.Repeat("n", 200)
	}
	return o
}

func TestLiveHeapLevelsOffNearMaxBytes(t *testing.T) {
	for name, sizes := range map[string][2]float64{"tiny": {20, 20}, "small": {20, 2000}, "mixed": {20, 1 << 20}} {
		t.Run(name+"/string", func(t *testing.T) { fillAndWeigh(t, sizes, func(n int) string { return strings.Repeat("s", n) }) })
		t.Run(name+"/bytes", func(t *testing.T) { fillAndWeigh(t, sizes, func(n int) []byte { return make([]byte, n) }) })
		t.Run(name+"/struct", func(t *testing.T) { fillAndWeigh(t, sizes, newOrder) })
	}
}

// fillAndWeigh inserts and overwrites values whose sizes are spread evenly on a log scale, and then grow.
func fillAndWeigh[V any](t *testing.T, sizes [2]float64, newValue func(bytes int) V) {
	limit := int64(max(1<<20, 8*sizes[1]))
	before := liveHeap()
	c := open(t, larder.Options[string, V]{MaxBytes: limit})
	rng := rand.New(rand.NewPCG(1, 2))
	keys := 0
	for round, least := range []float64{0, 0.5} {
		for written := int64(0); written < 2*limit; keys++ {
			n := int(sizes[0] * math.Pow(sizes[1]/sizes[0], least+(1-least)*rng.Float64()))
			key := keys
			if round > 0 && keys%2 == 0 {
				key = rng.IntN(keys)
			}
			check(t, c.Set(t.Context(), fmt.Sprint("key:", key), newValue(n)))
			written += int64(n) + 100
		}
		if ratio := float64(liveHeap()-before) / float64(limit); ratio < 0.7 || ratio > 1.25 {
			t.Errorf("round %d: the live heap is %.2f times MaxBytes", round, ratio)
		} else {
			t.Logf("round %d: %.2f", round, ratio)
		}
	}
}

func TestOneEntryMayTakeNearlyAllOfMaxBytes(t *testing.T) {
	const limit = 8 << 20
	c := open(t, larder.Options[int, string]{MaxBytes: limit})
	for i := range 20_000 { // Enough to be sharded.
		check(t, c.Set(t.Context(), i, ""))
	}
	check(t, c.Set(t.Context(), -1, strings.Repeat("x", limit/10*9)))
	equal(t, "cached", cached(t, c, -1), true)
	equal(t, "within the limit", c.Stats().Bytes <= limit, true)
}

func TestTinyCapacitiesWorkUnderEveryPolicy(t *testing.T) {
	for _, policy := range []larder.Policy{larder.TinyLFU, larder.LRU, larder.LFU} {
		for _, capacity := range []int{1, 2, 3} {
			c := open(t, larder.Options[int, int]{MaxEntries: capacity, Policy: policy})
			for i := range 20 {
				check(t, c.Set(t.Context(), i, i))
				equal(t, "the newest value", get(t, c, i), i)
				equal(t, "entries", c.Stats().Entries, min(i+1, capacity))
			}
		}
	}
}

func TestMemoryIsTakenOnlyWhileItIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const little = 100 << 10
		before := liveHeap()
		c := open(t, larder.Options[int, int]{MaxBytes: 1 << 40, TTL: time.Minute})
		if held := liveHeap() - before; held > little {
			t.Errorf("an empty cache holds %d bytes", held)
		}
		for i := range 50_000 {
			check(t, c.Set(t.Context(), i, i))
		}
		time.Sleep(2 * time.Minute)
		if held := liveHeap() - before; held > little {
			t.Errorf("the cache holds %d bytes after everything has expired", held)
		}
	})
}
