package bench

import (
	"compress/gzip"
	"container/list"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Yiling-J/theine-go"
	"github.com/dgraph-io/ristretto/v2"
	"github.com/maypok86/otter/v2"
	"github.com/phuslu/lru"

	"github.com/larder/larder"
)

// A replayer makes a cache, and returns a function that reads a key, stores it if it was
// absent, and reports whether it was present.
type replayer func(b *testing.B, capacity int) func(key int) bool

var replayers = []struct {
	name string
	open replayer
}{
	{"TinyLFU", larderReplayer(larder.TinyLFU)},
	{"LRU", larderReplayer(larder.LRU)},
	{"LFU", larderReplayer(larder.LFU)},
	{"exactLRU", exactLRUReplayer},
	{"otter", otterReplayer},
	{"theine", theineReplayer},
	{"ristretto", ristrettoReplayer},
	{"phuslu", phusluReplayer},
}

// BenchmarkHitRatio replays each trace in $LARDER_TRACES, with room for 1, 10 and 30% of its
// keys. A *.txt.gz has one key a line, and a *.csv.gz has a column lbn. Run it with -benchtime 1x.
func BenchmarkHitRatio(b *testing.B) {
	dir := os.Getenv("LARDER_TRACES")
	if dir == "" {
		b.Skip("set LARDER_TRACES to a directory of traces")
	}
	paths, err := filepath.Glob(filepath.Join(dir, "*.gz"))
	if err != nil || len(paths) == 0 {
		b.Fatalf("no *.gz in %s (%v)", dir, err)
	}
	for _, path := range paths {
		name, _, _ := strings.Cut(filepath.Base(path), ".")
		b.Run(name, func(b *testing.B) {
			requests := readTrace(b, path)
			keys := slices.Max(requests) + 1
			for _, percent := range []int{1, 10, 30} {
				b.Run(fmt.Sprintf("%d%%", percent), func(b *testing.B) {
					compareRatios(b, requests, max(keys*percent/100, 1))
				})
			}
		})
	}
}

// BenchmarkSyntheticRatio replays made-up workloads with room for 2,000 entries. Run it with -benchtime 1x.
func BenchmarkSyntheticRatio(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(rng, 1.01, 10, 100_000)
	popular := func(int) int { return int(zipf.Uint64()) }
	recent := func(i int) int { return -1 - max(i/4-int(rng.ExpFloat64()*600), 0) }
	for _, w := range []struct {
		name string
		key  func(i int) int
	}{
		{"zipf", popular},
		{"recency", recent},
		{"shifting", func(i int) int { return popular(i) + i/30_000*1_000_000 }},
		{"phases", func(i int) int { return []func(int) int{popular, recent}[i/50_000%2](i) }},
	} {
		requests := make([]int, 300_000)
		for i := range requests {
			requests[i] = w.key(i)
		}
		b.Run(w.name, func(b *testing.B) { compareRatios(b, requests, 2000) })
	}
}

func compareRatios(b *testing.B, requests []int, capacity int) {
	b.Helper()
	for b.Loop() {
		for _, r := range replayers {
			read, hits := r.open(b, capacity), 0
			for _, key := range requests {
				if read(key) {
					hits++
				}
			}
			b.ReportMetric(100*float64(hits)/float64(len(requests)), r.name+"-%")
		}
	}
	b.ReportMetric(0, "ns/op")
}

func larderReplayer(policy larder.Policy) replayer {
	return func(b *testing.B, capacity int) func(int) bool {
		loads := 0
		cache, err := larder.New(larder.Options[int, int]{
			TTL: time.Hour, MaxEntries: capacity, Policy: policy,
			Load: func(_ context.Context, key int) (int, error) { loads++; return key, nil },
		})
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = cache.Close() })
		return func(key int) bool {
			before := loads
			if _, err := cache.Get(context.Background(), key); err != nil {
				b.Fatal(err)
			}
			return loads == before
		}
	}
}

func exactLRUReplayer(_ *testing.B, capacity int) func(int) bool {
	order, places := list.New(), map[any]*list.Element{}
	return func(key int) bool {
		if place, ok := places[key]; ok {
			order.MoveToBack(place)
			return true
		}
		if places[key] = order.PushBack(key); order.Len() > capacity {
			delete(places, order.Remove(order.Front()))
		}
		return false
	}
}

// Each peer finishes its upkeep after every write. Otherwise it would outgrow its bound, or drop
// writes, while the replay runs ahead.

func otterReplayer(b *testing.B, capacity int) func(int) bool {
	cache := otter.Must(&otter.Options[int, int]{MaximumSize: capacity, Executor: func(f func()) { f() }})
	b.Cleanup(func() { cache.StopAllGoroutines() })
	return lookAside(cache.GetIfPresent, func(key int) { cache.Set(key, key) })
}

func theineReplayer(b *testing.B, capacity int) func(int) bool {
	cache, err := theine.NewBuilder[int, int](int64(capacity)).Build()
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(cache.Close)
	return lookAside(cache.Get, func(key int) { cache.Set(key, key, 1); cache.Wait() })
}

func ristrettoReplayer(b *testing.B, capacity int) func(int) bool {
	cache, err := ristretto.NewCache(&ristretto.Config[int, int]{
		NumCounters: 10 * int64(capacity), MaxCost: int64(capacity), BufferItems: 64, IgnoreInternalCost: true,
	})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(cache.Close)
	return lookAside(cache.Get, func(key int) { cache.Set(key, key, 1); cache.Wait() })
}

func phusluReplayer(_ *testing.B, capacity int) func(int) bool {
	// With more shards it would round the capacity up.
	cache := lru.NewLRUCache(capacity, lru.WithShards[int, int](1))
	return lookAside(cache.Get, func(key int) { cache.Set(key, key) })
}

func lookAside(get func(int) (int, bool), set func(int)) func(int) bool {
	return func(key int) bool {
		_, ok := get(key)
		if !ok {
			set(key)
		}
		return ok
	}
}

// readTrace numbers a trace's keys in order of appearance.
func readTrace(b *testing.B, path string) (requests []int) {
	b.Helper()
	check := func(err error) {
		if err != nil {
			b.Fatalf("%s: %v", path, err)
		}
	}
	file, err := os.Open(path)
	check(err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	check(err)
	var keys []string
	if strings.HasSuffix(path, ".csv.gz") {
		rows, err := csv.NewReader(unzipped).ReadAll()
		check(err)
		if len(rows) == 0 || !slices.Contains(rows[0], "lbn") {
			b.Fatalf("%s has no column lbn", path)
		}
		column := slices.Index(rows[0], "lbn")
		for _, row := range rows[1:] {
			keys = append(keys, row[column])
		}
	} else {
		text, err := io.ReadAll(unzipped)
		check(err)
		keys = strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	}
	if len(keys) == 0 {
		b.Fatalf("%s has no requests", path)
	}
	numbers := map[string]int{}
	for _, key := range keys {
		if _, ok := numbers[key]; !ok {
			numbers[key] = len(numbers)
		}
		requests = append(requests, numbers[key])
	}
	return requests
}
