package bench

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
)

// BenchmarkStampedeColdKeys has 30 instances with 100 callers each ask for the same 100 cold keys.
// With GetMany each caller asks for all of them, and with Get for one.
func BenchmarkStampedeColdKeys(b *testing.B) {
	getMany := func(c *stampCache, keys []int, _ int) error {
		values, err := c.GetMany(context.Background(), keys)
		if err == nil && len(values) != len(keys) {
			err = fmt.Errorf("got %d of %d keys", len(values), len(keys))
		}
		return err
	}
	get := func(c *stampCache, keys []int, caller int) error {
		_, err := c.Get(context.Background(), keys[caller])
		return err
	}
	batched := func(db *source) stampOptions { return stampOptions{TTL: time.Hour, LoadMany: db.loadMany} }
	single := func(db *source) stampOptions { return stampOptions{TTL: time.Hour, Load: db.load} }
	b.Run("GetMany-LoadMany", func(b *testing.B) { coldKeys(b, batched, getMany) })
	b.Run("Get-Load", func(b *testing.B) { coldKeys(b, single, get) })
	b.Run("Get-LoadMany", func(b *testing.B) { coldKeys(b, batched, get) })
}

func coldKeys(b *testing.B, options func(*source) stampOptions, read func(c *stampCache, keys []int, caller int) error) {
	const rounds = 21
	for b.Loop() {
		db := newSource()
		server := testserver.Redis(b)
		fleet, _ := startFleet(b, server, options(db))
		var extra, floor []time.Duration
		for keys := range slices.Chunk(numbered.first(rounds*callers), callers) {
			p99 := func() time.Duration {
				waits := stampede(b, fleet, func(c *stampCache, caller int) error { return read(c, keys, caller) })
				return waits[len(waits)*99/100]
			}
			extra = append(extra, p99()-loadTime)
			floor = append(floor, p99()) // All are local hits now, which shows what the callers alone cost.
		}

		t := db.tally()
		slices.Sort(extra)
		slices.Sort(floor)
		b.ReportMetric(millis(floor[rounds/2]), "cached-p99-ms")
		b.ReportMetric(float64(t.loads)/(rounds*callers), "loads/key")
		b.ReportMetric(float64(t.queries)/rounds, "queries/round")
		b.ReportMetric(millis(extra[rounds/2]), "median-p99-extra-ms")
		b.ReportMetric(millis(extra[rounds-1]), "worst-p99-extra-ms")
	}
}

// BenchmarkStampedeMadeUpKeys asks for a million keys that do not exist, beside 100,000 that do.
func BenchmarkStampedeMadeUpKeys(b *testing.B) {
	const known, madeUp, sampled = 100_000, 1_000_000, 3000
	for b.Loop() {
		var loads atomic.Int64
		fleet := newFleet(b, stampOptions{
			TTL: time.Hour,
			Load: func(_ context.Context, key int) (time.Duration, error) {
				if key < known {
					return stamp(), nil
				}
				loads.Add(1)
				return 0, larder.ErrNotFound
			},
			KnownKeys: func(context.Context) iter.Seq2[int, error] {
				return func(yield func(int, error) bool) {
					for key := range known {
						if !yield(key, nil) {
							return
						}
					}
				}
			},
		})
		awaitReady(b, fleet)

		pace(madeUp, 5*time.Second, func(i int, _ time.Duration) {
			if _, err := fleet[i%instances].Get(context.Background(), known+i); !errors.Is(err, larder.ErrNotFound) {
				expect(b, errors.Join(errors.New("a made-up key did not get ErrNotFound"), err))
			}
		})
		asked := total(fleet, func(s larder.Stats) uint64 { return s.RedisHits + s.RedisMisses + s.RedisErrors })
		b.ReportMetric(percent(asked, madeUp), "redis-%")
		b.ReportMetric(percent(loads.Load(), madeUp), "source-%")

		// A filter that refused everything would score well too.
		for i := range sampled {
			_, err := fleet[i%instances].Get(context.Background(), i*known/sampled)
			check(b, err)
		}
	}
}

func awaitReady(b *testing.B, fleet []*stampCache) {
	b.Helper()
	for _, c := range fleet {
		check(b, c.Ready(context.Background()))
	}
}
