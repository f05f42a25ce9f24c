package main

import (
	"context"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/redisstore"
)

// transcript is a log that can be read while it is written.
type transcript struct {
	mu   sync.Mutex // guards text
	text strings.Builder
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func psql(t *testing.T, url, input string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "psql", "-X", "-v", "ON_ERROR_STOP=1", url)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("psql: %v\n%s", err, out)
	}
}

func TestUpdateInPsqlReachesEveryInstance(t *testing.T) {
	const password = "s3cret"
	pg, server := testserver.Postgres(t), testserver.Redis(t, "--requirepass", password)
	box := []string{"--outbox-schema", "Ops", "--outbox-table", "box"}
	var script, log transcript
	args := append([]string{"outbox", "--table", "Price $list$", "--cache", "price", "--key", "tenant,id"}, box...)
	if code := run(t.Context(), args, streams{out: &script, err: &log}); code != 0 {
		t.Fatalf("exit %d: %s", code, &log)
	}
	psql(t, pg.URL, `CREATE SCHEMA "Ops"; CREATE TABLE "Price $list$" AS SELECT 'a:b é' AS tenant, 42 AS id, 1 AS cents;`+script.String()+script.String())

	pool, err := pgxpool.New(t.Context(), pg.URL)
	must(t, err)
	defer pool.Close()
	type key struct {
		Tenant string
		ID     int
	}
	var instances []*larder.Cache[key, int]
	for range 2 {
		client := redis.NewClient(&redis.Options{Addr: server.Addr, Password: password})
		defer client.Close()
		store, err := redisstore.New(client, redisstore.Options{Prefix: "shop", MaxLag: time.Hour, Timeout: 5 * time.Second})
		must(t, err)
		defer store.Close()
		cache, err := larder.New(larder.Options[key, int]{Name: "price", Store: store, TTL: time.Hour,
			Load: func(ctx context.Context, k key) (cents int, err error) {
				err = pool.QueryRow(ctx, `SELECT coalesce(max(cents), 0) FROM "Price $list$" WHERE tenant = $1 AND id = $2`, k.Tenant, k.ID).Scan(&cents)
				return cents, err
			}})
		must(t, err)
		defer cache.Close()
		instances = append(instances, cache)
	}
	await := func(what string, done func() bool) {
		t.Helper()
		for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("never saw %s; the relay logged:\n%s", what, &log)
			}
		}
	}
	allRead := func(want int) func() bool {
		return func() bool {
			all := true
			for _, cache := range instances {
				got, err := cache.Get(t.Context(), key{"a:b é", 42})
				all = all && err == nil && got == want
			}
			return all
		}
	}
	await("the first price", allRead(1))
	psql(t, pg.URL, `UPDATE "Price $list$" SET cents = 2`)

	t.Setenv("LARDER_POSTGRES", pg.URL)
	args = append([]string{"relay", "--redis", "redis://" + server.Addr, "--prefix", "shop", "--report", "20ms"}, box...)
	t.Setenv("REDISCLI_AUTH", password+"-wrong")
	if code := run(t.Context(), args, streams{err: &log}); code != exitFailure || !strings.Contains(log.String(), "WRONGPASS") {
		t.Fatalf("with a wrong password: exit %d: %s", code, &log)
	}
	t.Setenv("REDISCLI_AUTH", password)
	ctx, interrupt := context.WithCancel(t.Context())
	exit := make(chan int, 1)
	go func() { exit <- run(ctx, args, streams{err: &log}) }()

	await("an update made before the relay started", allRead(2))
	psql(t, pg.URL, `UPDATE "Price $list$" SET cents = 3`)
	await("an update made while it ran", allRead(3))
	psql(t, pg.URL, `TRUNCATE "Price $list$"`)
	await("the truncation", allRead(0))
	await("an empty backlog", func() bool { return strings.Contains(log.String(), "rows=0 oldest=0s") })
	interrupt()
	if code := <-exit; code != 0 || !strings.Contains(log.String(), "rows=1 oldest=") || strings.Contains(log.String(), password) {
		t.Errorf("exit %d, log:\n%s", code, &log)
	}

	late := testserver.Redis(t, "--requirepass", password)
	late.Stop()
	ctx, interrupt = context.WithCancel(t.Context())
	go func() {
		exit <- run(ctx, append([]string{"relay", "--redis", "redis://" + late.Addr}, box...), streams{err: &log})
	}()
	await("a relay that waits", func() bool { return strings.Contains(log.String(), "waiting for Redis") })
	late.Start()
	await("it start once Redis is up", func() bool { return strings.Count(log.String(), "relay started") == 2 })
	interrupt()
	if code := <-exit; code != 0 {
		t.Errorf("exit %d, log:\n%s", code, &log)
	}
}

func TestOutboxCommandsNameTheCauseAndNoPassword(t *testing.T) {
	stopped := testserver.Redis(t)
	stopped.Stop()
	pg, rd := "postgres://u:s3cret@"+stopped.Addr+"/db", "redis://:s3cret@"+stopped.Addr
	for want, args := range map[string][]string{
		"must be used together":                    {"outbox", "--table", "t"},
		`cache name "a:b"`:                         {"outbox", "--table", "t", "--cache", "a:b", "--key", "id"},
		"cannot use PostgreSQL at " + stopped.Addr: {"relay", "--postgres", pg, "--redis", rd},
		"PostgreSQL URL is not of the form":        {"relay", "--postgres", pg + "?sslmode=no", "--redis", rd},
		"Redis URL is not of the form":             {"relay", "--postgres", pg, "--redis", rd + "/x"},
		"unexpected argument":                      {"relay", "user=u password=s3cret"},
		"must be positive":                         {"relay", "--postgres", pg, "--redis", rd, "--report", "0s"},
	} {
		var out, log strings.Builder
		code := run(t.Context(), args, streams{out: &out, err: &log})
		if code == 0 || out.Len() > 0 || !strings.Contains(log.String(), want) || strings.Contains(log.String(), "s3cret") {
			t.Errorf("%q: exit %d, output %q, error %q; want %q", args, code, &out, &log, want)
		}
	}
}
