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
)

// Users read a catalog by Zipf's law. Redis holds all of it, and each instance has room for a tenth.
const (
	catalogSize = 10_000
	userRate    = 15_000
	pageSize    = 100
	// settleReads, for each instance, bring its hit ratio to a steady level.
	settleReads = 20_000
)

type shop struct {
	db       *source
	opts     stampOptions
	server   *testserver.Server
	fleet    []*stampCache
	stop     func()
	requests []int // those still to come, the same in every shop
}

func openShop(b *testing.B, opts stampOptions) *shop {
	b.Helper()
	s := &shop{db: newSource(), opts: opts, server: testserver.Redis(b)}
	s.opts.TTL, s.opts.MaxEntries, s.opts.LoadMany = time.Hour, catalogSize/10, s.db.loadMany
	s.requests = numbered.zipf(catalogSize, instances*settleReads+10*userRate)
	s.start(b)
	check(b, s.fleet[0].Warm(context.Background(), slices.Values(numbered.first(catalogSize))))
	together(slices.Collect(slices.Chunk(s.next(instances*settleReads), settleReads)), func(i int, keys []int) {
		for page := range slices.Chunk(keys, pageSize) {
			_, err := s.fleet[i].GetMany(context.Background(), page)
			expect(b, err)
		}
	})
	return s
}

func (s *shop) start(b *testing.B) {
	b.Helper()
	s.fleet, s.stop = startFleet(b, s.server, s.opts)
	awaitReady(b, s.fleet)
}

func (s *shop) next(n int) (keys []int) {
	keys, s.requests = s.requests[:n], s.requests[n:]
	return keys
}

// serve returns the users' local hit ratio over the period, in percent.
func (s *shop) serve(b *testing.B, period time.Duration) float64 {
	keys := s.next(userRate * int(period/time.Second))
	var hits atomic.Int64
	pace(len(keys), period, func(i int, _ time.Duration) {
		_, info, err := s.fleet[i%instances].GetInfo(context.Background(), keys[i])
		expect(b, err)
		if info.From == larder.FromMemory {
			hits.Add(1)
		}
	})
	return percent(int(hits.Load()), len(keys))
}

// BenchmarkStampedeRestart stops every instance, and then starts as many new ones.
func BenchmarkStampedeRestart(b *testing.B) {
	b.Run("warm", func(b *testing.B) { restart(b, true) })
	b.Run("control", func(b *testing.B) { restart(b, false) })
}

func restart(b *testing.B, warm bool) {
	for b.Loop() {
		s := openShop(b, stampOptions{WarmStart: warm})
		steady := s.serve(b, 2*time.Second)
		s.stop()

		before, began := s.db.tally(), stamp()
		s.start(b)
		b.ReportMetric(millis(stamp()-began), "ready-ms")
		first := s.serve(b, time.Second)
		b.ReportMetric(float64(s.db.tally().queries-before.queries), "queries")
		b.ReportMetric(steady, "steady-hit-%")
		b.ReportMetric(first, "first-second-hit-%")
		b.ReportMetric(100*first/steady, "of-steady-%")
	}
}

// BenchmarkStampedeExport has every instance read the whole catalog while users go on. Their hit
// ratio is compared with that of a fleet that gets the same requests and runs no export.
func BenchmarkStampedeExport(b *testing.B) {
	plain := func(ctx context.Context) context.Context { return ctx }
	b.Run("Passive", func(b *testing.B) { export(b, larder.TinyLFU, larder.Passive) })
	b.Run("plain", func(b *testing.B) { export(b, larder.TinyLFU, plain) })
	b.Run("LRU-Passive", func(b *testing.B) { export(b, larder.LRU, larder.Passive) })
	b.Run("LRU-plain", func(b *testing.B) { export(b, larder.LRU, plain) })
}

func export(b *testing.B, policy larder.Policy, mark func(context.Context) context.Context) {
	const period = 4 * time.Second
	for b.Loop() {
		quiet := openShop(b, stampOptions{Policy: policy})
		usual, usualAfter := quiet.serve(b, period), quiet.serve(b, time.Second)
		quiet.stop()

		s, ctx := openShop(b, stampOptions{Policy: policy}), mark(context.Background())
		pages := slices.Collect(slices.Chunk(numbered.first(catalogSize), pageSize))
		var exporting sync.WaitGroup
		exporting.Go(func() {
			pace(instances*len(pages), period, func(i int, _ time.Duration) {
				_, err := s.fleet[i%instances].GetMany(ctx, pages[i/instances])
				expect(b, err)
			})
		})
		during := s.serve(b, period)
		exporting.Wait()
		b.ReportMetric(usual, "usual-hit-%")
		b.ReportMetric(usual-during, "fall-during-points")
		b.ReportMetric(usualAfter-s.serve(b, time.Second), "fall-after-points")
	}
}
