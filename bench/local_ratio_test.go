package bench

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/maypok86/otter/v2"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/local"
)

// BenchmarkHitRatio replays each *.txt.gz in $LARDER_TRACES, one key a line, with room for
// 1, 10 and 30% of its keys. Run it with -benchtime 1x.
func BenchmarkHitRatio(b *testing.B) {
	dir := os.Getenv("LARDER_TRACES")
	if dir == "" {
		b.Skip("set LARDER_TRACES to a directory of traces")
	}
	paths, err := filepath.Glob(filepath.Join(dir, "*.txt.gz"))
	if err != nil || len(paths) == 0 {
		b.Fatalf("no *.txt.gz in %s (%v)", dir, err)
	}
	for _, path := range paths {
		requests, keys := readTrace(b, path)
		for _, percent := range []int{1, 10, 30} {
			b.Run(fmt.Sprintf("%s/%d%%", filepath.Base(path), percent), func(b *testing.B) {
				capacity := max(keys*percent/100, 1)
				for b.Loop() {
					b.ReportMetric(100*tierHitRatio(requests, capacity), "larder-%")
					b.ReportMetric(100*otterHitRatio(requests, capacity), "otter-%")
				}
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

func tierHitRatio(requests []int, capacity int) float64 {
	tier := local.New[int, struct{}](local.Config{MaxEntries: capacity})
	defer tier.Close()
	for _, k := range requests {
		if tier.Hit(k) == nil {
			tier.Put(k, struct{}{}, 0, clock.Never, clock.Never, tier.Generation())
		}
	}
	return float64(tier.Stats().Hits) / float64(len(requests))
}

func otterHitRatio(requests []int, capacity int) float64 {
	// Upkeep runs inline, or the cache would outgrow its bound while the replay runs ahead.
	cache := otter.Must(&otter.Options[int, struct{}]{MaximumSize: capacity, Executor: func(f func()) { f() }})
	defer cache.StopAllGoroutines()
	hits := 0
	for _, k := range requests {
		if _, ok := cache.GetIfPresent(k); ok {
			hits++
		} else {
			cache.Set(k, struct{}{})
		}
	}
	return float64(hits) / float64(len(requests))
}

// readTrace numbers a trace's keys in order of appearance.
func readTrace(b *testing.B, path string) (requests []int, keys int) {
	b.Helper()
	file, err := os.Open(path)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		b.Fatalf("%s: %v", path, err)
	}
	numbers := map[string]int{}
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		n, ok := numbers[lines.Text()]
		if !ok {
			n = len(numbers)
			numbers[lines.Text()] = n
		}
		requests = append(requests, n)
	}
	if err := lines.Err(); err != nil {
		b.Fatalf("%s: %v", path, err)
	}
	return requests, len(numbers)
}
