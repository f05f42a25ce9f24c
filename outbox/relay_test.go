package outbox_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/outbox"
	"github.com/larder/larder/redisstore"
)

// keyStore is a Store whose Invalidate is a function.
type keyStore struct {
	outbox.Store
	invalidate func(ctx context.Context, keys []any) error
}

func (s keyStore) Invalidate(ctx context.Context, _ string, keys ...any) error {
	return s.invalidate(ctx, keys)
}

func (r *rig) redisStore(server *testserver.Server) *redisstore.Store {
	store, err := redisstore.New(server.Client(), redisstore.Options{Timeout: 5 * time.Second})
	r.ok(err)
	r.tb.Cleanup(func() { _ = store.Close() })
	return store
}

func TestRelay(t *testing.T) {
	t.Parallel()
	url := testserver.Postgres(t).URL
	for name, test := range map[string]func(*testing.T, *rig){
		"rows wait while Redis is down":   rowsWaitForRedis,
		"several relays share the rows":   relaysShareRows,
		"a hung relay's rows are taken":   hungRelay,
		"lost connections are made again": lostConnections,
		"polling finds unannounced rows":  unannouncedRows,
		"malformed rows block nothing":    malformedRows,
		"batches shrink for a slow Redis": batchesShrink,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, installedRig(t, url))
		})
	}
}

func rowsWaitForRedis(t *testing.T, r *rig) {
	server := testserver.Redis(t)
	store := r.redisStore(server)
	server.Stop()
	var failures, delivered atomic.Int64
	r.relay(keyStore{invalidate: func(ctx context.Context, keys []any) error {
		err := store.Invalidate(ctx, "c", keys...)
		if err != nil {
			failures.Add(1)
		} else {
			delivered.Add(int64(len(keys)))
		}
		return err
	}}, never)
	r.fill(5)
	r.await("two attempts", func() bool { return failures.Load() >= 2 })
	if rows := r.backlog().Rows; rows != 5 {
		t.Fatalf("%d rows wait, want 5", rows)
	}
	server.Start()
	r.awaitDrained()
	if n := delivered.Load(); n != 5 {
		t.Fatalf("Redis acknowledged %d keys, want 5", n)
	}
}

func relaysShareRows(t *testing.T, r *rig) {
	const relays, rows = 3, 10_000
	var seen [rows + 1]atomic.Int32
	var holding atomic.Int32
	allHold := make(chan struct{})
	for range relays {
		var first sync.Once
		r.relay(keyStore{invalidate: func(ctx context.Context, keys []any) error {
			first.Do(func() {
				if holding.Add(1) == relays {
					close(allHold)
				}
			})
			select {
			case <-allHold:
			case <-ctx.Done():
				t.Error("the relays never held a batch each at once")
			}
			for _, key := range keys {
				id, _ := strconv.Atoi(key.([]string)[0])
				seen[id].Add(1)
			}
			return nil
		}}, never)
	}
	r.fill(rows)
	r.awaitDrained()
	for id := 1; id <= rows; id++ {
		if n := seen[id].Load(); n != 1 {
			t.Fatalf("key %d was delivered %d times", id, n)
		}
	}
}

func hungRelay(t *testing.T, r *rig) {
	hung := make(chan struct{})
	r.relay(callStore(func(string) error {
		close(hung)
		<-t.Context().Done() // deaf to the batch's deadline, like a frozen process
		return nil
	}), never)
	r.fill(1)
	<-hung
	r.watch(50 * time.Millisecond)(`c keys [["1"]]`)
}

func lostConnections(_ *testing.T, r *rig) {
	expect := r.watch(never)
	const listeners = " FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'"
	r.await("the listener", func() bool { return r.number("SELECT count(*)"+listeners) == 1 })
	r.exec("SELECT pg_terminate_backend(pid, 60000)" + listeners)
	r.fill(1)
	expect(`c keys [["1"]]`)
	r.fill(2)
	expect(`c keys [["1"] ["2"]]`)
}

func unannouncedRows(_ *testing.T, r *rig) {
	r.exec("ALTER TABLE larder_outbox DISABLE TRIGGER larder_notify")
	expect := r.watch(10 * time.Millisecond)
	for range 3 { // a relay also looks when it starts, and when it begins to listen
		r.fill(1)
		expect(`c keys [["1"]]`)
	}
}

func malformedRows(_ *testing.T, r *rig) {
	r.exec(`INSERT INTO larder_outbox (cache, kind, parts) VALUES
		('unknown', 'prefix', '{a}'),
		('null', 'key', '{a,NULL}'),
		('empty', 'key', '{}'),
		('two', 'tag', '{a,b}'),
		('longtag', 'tag', ARRAY[repeat('x', 4097)::bytea]),
		('long', 'key', ARRAY[repeat('x', 4097)::bytea]),
		('huge', 'key', ARRAY[repeat('x', 10000000)::bytea]),
		('a:b', 'key', '{a}'),
		(repeat('c', 300), 'clear', '{}'),
		('good', 'key', '{a}')`)
	r.watch(never)("unknown clear", "null clear", "empty clear", "two clear", "longtag clear", `good keys [["a"]]`)
}

func batchesShrink(t *testing.T, r *rig) {
	var delivered atomic.Int64
	r.fill(300)
	r.relay(keyStore{invalidate: func(_ context.Context, keys []any) error {
		if len(keys) > 100 {
			return errors.New("timed out")
		}
		delivered.Add(int64(len(keys)))
		return nil
	}}, never)
	r.awaitDrained()
	if n := delivered.Load(); n != 300 {
		t.Fatalf("delivered %d keys, want 300", n)
	}
}

// BenchmarkRelayBacklog drains a million rows into Redis. An old snapshot keeps
// PostgreSQL from forgetting any deleted row, which is the relay's worst case.
func BenchmarkRelayBacklog(b *testing.B) {
	const rows = 1_000_000
	r := installedRig(b, testserver.Postgres(b).URL)
	store := r.redisStore(testserver.Redis(b))
	snapshot, err := r.pool.Begin(b.Context())
	r.ok(err)
	defer func() { _ = snapshot.Rollback(b.Context()) }()
	_, err = snapshot.Exec(b.Context(), "SELECT pg_current_xact_id()")
	r.ok(err)

	sent := make(chan int, rows)
	r.relay(keyStore{invalidate: func(ctx context.Context, keys []any) error {
		err := store.Invalidate(ctx, "c", keys...)
		if err == nil {
			sent <- len(keys)
		}
		return err
	}}, 0)
	for b.Loop() {
		b.StopTimer()
		r.fill(rows)
		b.StartTimer()
		for n := 0; n < rows; {
			n += <-sent
		}
	}
	b.ReportMetric(float64(b.N)*rows/b.Elapsed().Seconds(), "keys/s")
}

// BenchmarkRelayLatency times one key, from before its insert until Redis has acknowledged it.
func BenchmarkRelayLatency(b *testing.B) {
	r := installedRig(b, testserver.Postgres(b).URL)
	store := r.redisStore(testserver.Redis(b))
	sent := make(chan error, 1)
	r.relay(keyStore{invalidate: func(ctx context.Context, keys []any) error {
		sent <- store.Invalidate(ctx, "c", keys...)
		return nil
	}}, 0)
	for b.Loop() {
		r.ok(r.box.Invalidate(b.Context(), r.db(), "c", 1))
		r.ok(<-sent)
	}
}
