package bench

import (
	"context"
	"errors"
	"fmt"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/outbox"
)

// stock is a table with a trigger, a relay, and a fleet that caches each row's version.
type stock struct {
	pool  *pgxpool.Pool
	box   outbox.Outbox
	fleet []*larder.Cache[int64, int]
}

func openStock(b *testing.B, rows int) *stock {
	b.Helper()
	ctx, server := b.Context(), testserver.Redis(b)
	pool, err := pgxpool.New(ctx, testserver.Postgres(b).URL)
	check(b, err)
	b.Cleanup(pool.Close)
	s := &stock{pool: pool}
	_, err = pool.Exec(ctx, fmt.Sprintf(`CREATE TABLE stock AS SELECT generate_series(1, %d)::bigint AS id, 0 AS version;
		ALTER TABLE stock ADD PRIMARY KEY (id)`, rows))
	check(b, err)
	check(b, s.box.Install(ctx, outbox.Pgx(pool)))
	check(b, s.box.InstallTrigger(ctx, outbox.Pgx(pool), outbox.Trigger{Table: "stock", Cache: "bench", Key: []string{"id"}}))

	s.fleet, _ = startFleet(b, server, larder.Options[int64, int]{TTL: time.Hour, Load: func(ctx context.Context, id int64) (version int, err error) {
		err = pool.QueryRow(ctx, `SELECT version FROM stock WHERE id = $1`, id).Scan(&version)
		return version, err
	}})

	store, stopped := storeOn(b, server), make(chan struct{})
	go func() { // The benchmark's context stops it.
		defer close(stopped)
		expect(b, s.box.Relay(ctx, pool, store, outbox.RelayOptions{}))
	}()
	b.Cleanup(func() { <-stopped })
	return s
}

// await returns once every instance has read this version of a row. Thirty pollers would take
// the cores from what they measure, so one instance is watched until the change has reached it.
func (s *stock) await(b *testing.B, id int64, version int, pause time.Duration) {
	b.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	watch := func(_ int, c *larder.Cache[int64, int]) {
		for {
			got, err := c.Get(b.Context(), id)
			if err != nil || got == version {
				expect(b, err)
				return
			}
			if time.Now().After(deadline) {
				expect(b, errors.New("an instance still reads an old version"))
				return
			}
			time.Sleep(pause)
		}
	}
	watch(0, s.fleet[0])
	together(s.fleet, watch)
	if b.Failed() {
		b.FailNow()
	}
}

// update returns the time just before it sent COMMIT.
func (s *stock) update(b *testing.B, version int) time.Time {
	b.Helper()
	tx, err := s.pool.Begin(b.Context())
	check(b, err)
	defer tx.Rollback(b.Context()) //nolint:errcheck // It does nothing after the commit.
	_, err = tx.Exec(b.Context(), `UPDATE stock SET version = $1`, version)
	check(b, err)
	sent := time.Now()
	check(b, tx.Commit(b.Context()))
	return sent
}

// BenchmarkInvalidationCommit times from sending COMMIT until all 30 instances, which each
// held a copy, have read the new row. That includes the reload.
func BenchmarkInvalidationCommit(b *testing.B) {
	const commits, poll, gap = 500, 200 * time.Microsecond, 10 * time.Millisecond
	s := openStock(b, 1)
	s.await(b, 1, 0, poll)
	var lags []time.Duration
	for b.Loop() {
		for range commits {
			time.Sleep(gap) // So that the relay has to be woken.
			version := len(lags) + 1
			sent := s.update(b, version)
			s.await(b, 1, version, poll)
			lags = append(lags, time.Since(sent))
		}
	}
	slices.Sort(lags)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(millis(lags[len(lags)/2]), "p50-ms")
	b.ReportMetric(millis(lags[len(lags)*99/100]), "p99-ms")
	b.ReportMetric(millis(lags[len(lags)-1]), "worst-ms")
}

// BenchmarkInvalidationDrain updates a million rows in one statement. It times from sending COMMIT
// until the outbox is empty and all 30 instances have read the new version of rows that they held.
// The heap is that of the relay and the instances together, garbage included.
func BenchmarkInvalidationDrain(b *testing.B) {
	s := openStock(b, large)
	awaitHeld := func(version int) {
		for _, id := range []int64{1, large / 2, large} {
			s.await(b, id, version, time.Millisecond)
		}
	}
	awaitHeld(0)
	b.Logf("live heap before: %.1f MiB", liveHeap()/(1<<20))

	var writing, draining time.Duration
	var peak uint64
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for version := 1; b.Loop(); version++ {
		began := time.Now()
		sent := s.update(b, version)
		writing += sent.Sub(began)
		for waiting := true; waiting; {
			for range 20 {
				time.Sleep(5 * time.Millisecond)
				metrics.Read(heap)
				peak = max(peak, heap[0].Value.Uint64())
			}
			// Backlog would count the rows each time, and slow the relay.
			check(b, s.pool.QueryRow(b.Context(), `SELECT max(id) IS NOT NULL FROM larder_outbox`).Scan(&waiting))
		}
		awaitHeld(version)
		draining += time.Since(sent)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(writing.Seconds()/float64(b.N), "update-s")
	b.ReportMetric(float64(b.N)*large/draining.Seconds(), "keys/s")
	b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
}
