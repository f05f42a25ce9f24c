package bench

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/netfault"
	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/redisstore"
)

const (
	outageReads  = 2000
	outagePeriod = 2 * time.Second
)

// BenchmarkOutage reads new keys at a steady rate while Redis fails. The source answers at once, so the time is all Larder's.
func BenchmarkOutage(b *testing.B) {
	b.Run("frozen", func(b *testing.B) { outage(b, nil) })
	b.Run("black-holed", func(b *testing.B) { outage(b, func(n *netfault.Network) { n.BlackHole("") }) })
	for _, delay := range []time.Duration{100 * time.Millisecond, 150 * time.Millisecond, 300 * time.Millisecond} {
		b.Run("slow-"+delay.String(), func(b *testing.B) { outage(b, func(n *netfault.Network) { n.Delay("", delay) }) })
	}
}

// breakerLog follows the breaker by what the store logs.
type breakerLog struct {
	slog.Handler
	open *atomic.Bool
}

func (l breakerLog) Enabled(context.Context, slog.Level) bool { return true }
func (l breakerLog) WithAttrs([]slog.Attr) slog.Handler       { return l }

func (l breakerLog) Handle(_ context.Context, r slog.Record) error {
	switch r.Message {
	case "larder: Redis is failing; going on without it until it answers":
		l.open.Store(true)
	case "larder: Redis answers again":
		l.open.Store(false)
	}
	return nil
}

// outage freezes the server if there is no fault for the network.
func outage(b *testing.B, fault func(*netfault.Network)) {
	var mu sync.Mutex // guards the three below
	var failed int
	var all, whileOpen []time.Duration
	for b.Loop() {
		server, network := testserver.Redis(b), netfault.New()
		client := &redis.Options{Addr: server.Addr}
		if fault != nil {
			client.Dialer = network.Dial
		}
		rdb := redis.NewClient(client)
		log := breakerLog{slog.DiscardHandler, new(atomic.Bool)}
		store, err := redisstore.New(rdb, redisstore.Options{Logger: slog.New(log)})
		check(b, err)
		cache, err := larder.New(larder.Options[int, int]{
			Name: "bench", Store: store, TTL: time.Hour, Logger: slog.New(slog.DiscardHandler),
			Load: func(_ context.Context, key int) (int, error) { return key, nil },
		})
		check(b, err)
		_, err = cache.Get(b.Context(), -1)
		check(b, err)

		if fault == nil {
			server.Freeze()
		} else {
			fault(network)
		}
		var reads sync.WaitGroup
		start := time.Now()
		for key := range outageReads {
			time.Sleep(time.Until(start.Add(outagePeriod * time.Duration(key) / outageReads)))
			reads.Go(func() {
				open, began := log.open.Load(), time.Now()
				got, err := cache.Get(b.Context(), key)
				took := time.Since(began)
				mu.Lock()
				defer mu.Unlock()
				if all = append(all, took); open {
					whileOpen = append(whileOpen, took)
				}
				if err != nil || got != key {
					failed++
				}
			})
		}
		reads.Wait()
		server.Stop()
		check(b, cache.Close())
		check(b, store.Close())
		check(b, rdb.Close())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(failed), "failed-reads")
	b.ReportMetric(millis(slices.Max(all)), "longest-ms")
	b.ReportMetric(percent(len(whileOpen), len(all)), "open-%")
	if slices.Sort(whileOpen); len(whileOpen) > 0 {
		b.ReportMetric(1000*millis(whileOpen[len(whileOpen)/2]), "open-median-µs")
		b.ReportMetric(millis(slices.Max(whileOpen)), "open-longest-ms")
	}
}
