package bench

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/larder/larder"
)

// BenchmarkStampedeHotKey reads one key 5,000 times a second for ten TTLs.
func BenchmarkStampedeHotKey(b *testing.B) {
	const ttl = 3 * time.Second
	b.Run("stale", func(b *testing.B) { hotKey(b, stampOptions{TTL: ttl, StaleWhileRevalidate: ttl}) })
	b.Run("default", func(b *testing.B) { hotKey(b, stampOptions{TTL: ttl}) })
	b.Run("control", func(b *testing.B) { hotKey(b, stampOptions{TTL: ttl, EarlyRefresh: -1}) })
}

func hotKey(b *testing.B, opts stampOptions) {
	const rate, ttls = 5000, 10
	for b.Loop() {
		db, period := newSource(), ttls*opts.TTL
		opts.Load = db.load
		fleet := newFleet(b, opts)
		misses := func() uint64 { return total(fleet, func(s larder.Stats) uint64 { return s.LocalMisses }) }
		together(fleet, func(_ int, c *stampCache) {
			_, err := c.Get(context.Background(), 0)
			expect(b, err)
		})
		firstMisses := misses()

		var waited atomic.Int64
		took := make([]time.Duration, rate*int(period/time.Second))
		pace(len(took), period, func(i int, due time.Duration) {
			began := stamp()
			loaded, err := fleet[rand.N(instances)].Get(context.Background(), 0)
			took[i] = stamp() - due
			expect(b, err)
			if loaded > began {
				waited.Add(1)
			}
		})

		t := db.tally()
		slices.Sort(took)
		b.ReportMetric(float64(len(t.reloads)), "reloads")
		b.ReportMetric(ttls/0.9, "lifetimes") // Jitter makes the mean life 90% of the TTL.
		b.ReportMetric(float64(t.duplicates(opts.TTL)), "duplicates")
		b.ReportMetric(t.ages[0].Seconds(), "youngest-replaced-s")
		b.ReportMetric(float64(waited.Load()), "waited")
		b.ReportMetric(100-percent(int(waited.Load()), len(took)), "no-wait-%")
		b.ReportMetric(float64(misses()-firstMisses), "local-misses")
		b.ReportMetric(millis(took[len(took)*999/1000]), "p99.9-ms")
	}
}

// BenchmarkStampedeExpiry fills 10,000 keys at once, and reads each twice a second until all have been replaced.
func BenchmarkStampedeExpiry(b *testing.B) {
	const keys, rate, ttl, period = 10_000, 20_000, 20 * time.Second, 22 * time.Second
	for b.Loop() {
		db := newSource()
		fleet := newFleet(b, stampOptions{TTL: ttl, LoadMany: db.loadMany})
		shares := slices.Collect(slices.Chunk(numbered.first(keys), keys/instances+1))
		began := stamp()
		together(shares, func(i int, share []int) {
			_, err := fleet[i].GetMany(context.Background(), share)
			expect(b, err)
		})
		filled := stamp()

		// A pause of the whole machine bunches reads, and so loads. The longest delay shows one.
		delays := make([]time.Duration, rate*int(period/time.Second))
		pace(len(delays), period, func(i int, due time.Duration) {
			delays[i] = stamp() - due
			_, err := fleet[rand.N(instances)].Get(context.Background(), i%keys)
			expect(b, err)
		})

		t := db.tally()
		b.ReportMetric(millis(filled-began), "fill-ms")
		b.ReportMetric(millis(slices.Max(delays)), "longest-delay-ms")
		b.ReportMetric(float64(len(t.reloads)), "reloads")
		b.ReportMetric(float64(t.duplicates(ttl)), "duplicates")
		b.ReportMetric(percent(t.peak(100*time.Millisecond), keys), "peak-100ms-%")
	}
}
