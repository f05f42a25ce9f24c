package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/larder/larder"
	"github.com/larder/larder/redisstore"
)

const (
	secret = "s3cret"
	// hostile has an ANSI escape, a C1 control, a bidi override, DEL, an invalid byte, a line break and what a shell would act on.
	hostile = "\x1b[2J\u009b\u202e\x7f\xff\n'\"\\$x: é"
)

func init() { logging.Disable() } // as main does

type productKey struct {
	Tenant string
	ID     int
}

type product struct {
	Name string
	Load int64
}

// fleet is a service's process, and an operator with the flags that reach its Redis.
type fleet struct {
	*testing.T
	flags    []string
	store    *redisstore.Store
	products *larder.Cache[productKey, product]
}

func newFleet(t *testing.T, client redis.UniversalClient, flags ...string) *fleet {
	t.Cleanup(func() { _ = client.Close() })
	store, err := redisstore.New(client, redisstore.Options{MaxLag: time.Hour, Timeout: 10 * time.Second, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	f := &fleet{T: t, flags: append(flags, "--timeout=20s"), store: store}
	f.await("the link", func() bool { return store.Sync(t.Context()) == nil })
	var loads atomic.Int64
	f.products = newCache(f, larder.Options[productKey, product]{
		Name: "product", StaleIfError: time.Hour,
		Tags: func(k productKey, _ product) []string { return []string{"tenant:" + k.Tenant} },
		Load: func(_ context.Context, k productKey) (product, error) {
			return product{"tea of " + k.Tenant, loads.Add(1)}, nil
		},
	})
	return f
}

func newCache[K comparable, V any](f *fleet, opts larder.Options[K, V]) *larder.Cache[K, V] {
	opts.Store, opts.TTL, opts.Logger = f.store, time.Hour, slog.New(slog.DiscardHandler)
	cache, err := larder.New(opts)
	must(f.T, err)
	f.Cleanup(func() { _ = cache.Close() })
	return cache
}

// load returns the number of the load that the process's answer came from, once it has heard all that was sent.
func (f *fleet) load(tenant string, id int) int64 {
	f.Helper()
	must(f.T, f.store.Sync(f.Context()))
	p, err := f.products.Get(f.Context(), productKey{tenant, id})
	must(f.T, err)
	return p.Load
}

func (f *fleet) await(what string, done func() bool) {
	f.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("never saw %s", what)
		}
	}
}

// output is what a command printed, on both streams.
type output struct {
	*testing.T
	text string
}

// larder runs a command that must exit with code.
func (f *fleet) larder(code int, args ...string) output {
	f.Helper()
	var out transcript
	if got := run(f.Context(), slices.Concat(args[:1], f.flags, args[1:]), streams{out: &out, err: &out}); got != code {
		f.Fatalf("%q: exit %d, want %d:\n%s", args, got, code, &out)
	}
	return safe(f.T, out.String())
}

func safe(t *testing.T, text string) output {
	t.Helper()
	if strings.Contains(text, secret) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) || r == '\ufffd' }) {
		t.Fatalf("the output is not safe to print: %q", text)
	}
	return output{t, text}
}

func (o output) has(parts ...string) output {
	o.Helper()
	for _, part := range parts {
		if !strings.Contains(o.text, part) {
			o.Fatalf("no %q in:\n%s", part, o.text)
		}
	}
	return o
}

func (o output) decode(into any) {
	o.Helper()
	must(o.T, json.Unmarshal([]byte(o.text), into))
}

// watcher is a running watch.
type watcher struct {
	*fleet
	out transcript
}

func (f *fleet) watch(primaries int, args ...string) *watcher {
	w := &watcher{fleet: f}
	ctx, interrupt := context.WithCancel(context.Background())
	exit := make(chan int, 1)
	go func() {
		exit <- run(ctx, append(append([]string{"watch"}, args...), f.flags...), streams{out: &w.out, err: &w.out})
	}()
	f.Cleanup(func() {
		interrupt()
		if code := <-exit; code != 0 || f.Failed() {
			f.Errorf("watch exited with %d:\n%s", code, &w.out)
		}
		safe(f.T, w.out.String())
	})
	w.sees("listening", primaries)
	return w
}

func (w *watcher) sees(text string, times int) {
	w.Helper()
	w.await(strconv.Quote(text)+" from watch", func() bool { return strings.Count(w.out.String(), text) >= times })
}

// tour takes all four commands through an operator's usual steps, with keys on every primary.
func (f *fleet) tour(primaries int) *watcher {
	w := f.watch(primaries)
	for id := range 6 {
		first, field, record := f.load("acme", id), strconv.Itoa(id), "larder:product:acme:"+strconv.Itoa(id)
		f.larder(0, "inspect", "product", "acme", field).has(record, "state     fresh\n", "then a stale window of 1h",
			"tenant:acme (valid)", `"Name": "tea of acme"`, `"Load": `+strconv.FormatInt(first, 10))

		f.larder(0, "invalidate", "product", "acme", field).has("invalidated " + record)
		w.sees("key   "+record+" from ", 1)
		f.larder(exitNoEntry, "inspect", record).has("holds no entry", "normal after an invalidation", "Only if it was evicted or deleted")
		second := f.load("acme", id)

		f.larder(0, "invalidate", "product", "--tag", "tenant:other").has("no record of it")
		f.larder(0, "inspect", record).has("tenant:acme (valid)")
		f.larder(0, "invalidate", "product", "--tag", "tenant:acme")
		f.larder(exitNoEntry, "inspect", record).has("void: one of its tags", "tenant:acme (invalidated)")
		third := f.load("acme", id)

		f.larder(0, "invalidate", "product", "--all")
		f.larder(exitNoEntry, "inspect", record).has("void: the cache has no era")
		if fourth := f.load("acme", id); first == second || second == third || third == fourth {
			f.Fatalf("the process kept a copy: loads %d, %d, %d and %d", first, second, third, fourth)
		}
	}
	w.sees("tag   product tenant:acme from ", 6)
	w.sees("clear product from ", 6)

	report := f.larder(0, "doctor").text
	for _, finding := range []string{"may run all", "a message returns in", "with no limit, policy noeviction"} {
		if strings.Count(report, finding) != primaries {
			f.Fatalf("want %q for each of %d primaries:\n%s", finding, primaries, report)
		}
	}
	return w
}
