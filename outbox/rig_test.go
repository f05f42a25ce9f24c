package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/larder/larder"
	"github.com/larder/larder/outbox"
)

// never is a poll interval that leaves delivery to notifications.
const never = time.Hour

// rig is a database of one test's own, so that no other test's notifications wake its relays.
type rig struct {
	tb   testing.TB
	url  string
	pool *pgxpool.Pool
	box  outbox.Outbox
}

var rigCount atomic.Int64

// emptyRig makes a database in the cluster at url.
func emptyRig(tb testing.TB, url string) *rig {
	tb.Helper()
	name := fmt.Sprint("rig", rigCount.Add(1))
	openRig(tb, url).exec("CREATE DATABASE " + name + " TEMPLATE template0")
	return openRig(tb, url+"&dbname="+name)
}

func installedRig(tb testing.TB, url string) *rig {
	tb.Helper()
	r := emptyRig(tb, url)
	r.ok(r.box.Install(tb.Context(), r.db()))
	return r
}

func openRig(tb testing.TB, url string) *rig {
	tb.Helper()
	r := &rig{tb: tb, url: url}
	var err error
	r.pool, err = pgxpool.New(context.Background(), url+"&pool_max_conns=30")
	r.ok(err)
	tb.Cleanup(r.pool.Close)
	return r
}

func (r *rig) db() outbox.DB { return outbox.Pgx(r.pool) }

func (r *rig) ok(err error) {
	r.tb.Helper()
	if err != nil {
		r.tb.Fatal(err)
	}
}

func (r *rig) exec(query string, args ...any) {
	r.tb.Helper()
	_, err := r.pool.Exec(r.tb.Context(), query, args...)
	r.ok(err)
}

func (r *rig) number(query string) (n int64) {
	r.tb.Helper()
	r.ok(r.pool.QueryRow(r.tb.Context(), query).Scan(&n))
	return n
}

// fill inserts the keys 1 to n of cache "c".
func (r *rig) fill(n int) {
	r.tb.Helper()
	r.exec(`INSERT INTO larder_outbox (cache, kind, parts)
		SELECT 'c', 'key', ARRAY[i::text::bytea] FROM generate_series(1, $1::int) i`, n)
}

func (r *rig) backlog() outbox.Backlog {
	r.tb.Helper()
	backlog, err := r.box.Backlog(r.tb.Context(), r.db())
	r.ok(err)
	return backlog
}

func (r *rig) await(what string, done func() bool) {
	r.tb.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.tb.Fatal("gave up waiting for " + what)
		}
	}
}

func (r *rig) awaitDrained() {
	r.tb.Helper()
	r.await("an empty outbox", func() bool { return r.backlog().Rows == 0 })
}

// relay runs a relay until the test ends.
func (r *rig) relay(store outbox.Store, poll time.Duration) {
	var running sync.WaitGroup
	running.Go(func() {
		opts := outbox.RelayOptions{PollInterval: poll, Logger: slog.New(slog.NewTextHandler(r.tb.Output(), nil))}
		ctx, _ := larder.Defer(r.tb.Context()) // A relay must deliver even so.
		if err := r.box.Relay(ctx, r.pool, store, opts); err != nil {
			r.tb.Error(err)
		}
	})
	r.tb.Cleanup(running.Wait)
}

// openTx is a transaction of either driver.
type openTx struct {
	outbox.DB
	commit, rollback func() error
}

func (r *rig) beginPgx() openTx {
	ctx := context.Background()
	tx, err := r.pool.BeginTx(ctx, pgx.TxOptions{})
	r.ok(err)
	r.tb.Cleanup(func() { _ = tx.Rollback(ctx) })
	return openTx{outbox.Pgx(tx), func() error { return tx.Commit(ctx) }, func() error { return tx.Rollback(ctx) }}
}

func (r *rig) beginSQL() openTx {
	db, err := sql.Open("pgx", r.url)
	r.ok(err)
	r.tb.Cleanup(func() { _ = db.Close() })
	tx, err := db.BeginTx(r.tb.Context(), nil)
	r.ok(err)
	return openTx{outbox.SQL(tx), tx.Commit, tx.Rollback}
}

// callStore is a Store that describes each call to a function.
type callStore func(call string) error

func (s callStore) Invalidate(_ context.Context, cache string, keys ...any) error {
	return s(fmt.Sprintf("%s keys %q", cache, keys))
}

func (s callStore) InvalidateTags(_ context.Context, cache string, tags ...string) error {
	return s(fmt.Sprintf("%s tags %q", cache, tags))
}

func (s callStore) Clear(_ context.Context, cache string) error { return s(cache + " clear") }

// watch runs a relay. The function it returns waits for an empty outbox,
// and checks the calls that were made since it last returned.
func (r *rig) watch(poll time.Duration) (expect func(want ...string)) {
	calls := make(chan string, 100)
	r.relay(callStore(func(call string) error { calls <- call; return nil }), poll)
	return func(want ...string) {
		r.tb.Helper()
		r.awaitDrained()
		var got []string
		for len(calls) > 0 {
			got = append(got, <-calls)
		}
		if !slices.Equal(got, want) {
			r.tb.Fatalf("delivered\n%.200q, want\n%.200q", got, want)
		}
	}
}
