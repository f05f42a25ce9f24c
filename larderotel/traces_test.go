package larderotel_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/trace"

	"github.com/larder/larder"
	mt "github.com/larder/larder/internal/metrics/metricstest"
	"github.com/larder/larder/internal/testserver"
)

func TestMissesOfTwoProcesses(t *testing.T) {
	server := testserver.Redis(t)
	here, there := mt.Store(t, server, "shop"), mt.Store(t, server, "shop")
	w, other := watch(t, here), watch(t, there)
	loading, proceed := make(chan struct{}), make(chan struct{})
	a := mt.Open(t, mt.Options{Name: "c", Store: here, Load: func(ctx context.Context, key string) (string, error) {
		close(loading)
		<-proceed
		w.query(ctx)
		return key, nil
	}})
	b := mt.Open(t, mt.Options{Name: "c", Store: there})

	var callers sync.WaitGroup
	call := func(w *watcher, name string, c *mt.Cache) {
		ctx, _ := w.request(t, name)
		callers.Go(func() { mt.Read(ctx, t, c, "secret") })
	}
	call(w, "first", a)
	<-loading
	call(w, "second", a)
	call(other, "waiter", b)
	eventually(t, "both to wait", func() bool { return a.Stats().Coalesced == 1 && b.Stats().LeaseWaits == 1 })
	close(proceed)
	callers.Wait()

	w.want(t, "first", "first(miss:source(redis_read:miss lease:won load:loaded(query) fill:filled))")
	w.want(t, "second", "second(miss:source->first/miss)")
	waited := regexp.MustCompile(`^waiter\(miss:redis\(redis_read:miss lease_wait:ended (redis_read:miss )?redis_read:hit\)\)$`)
	if got := other.trace(t, "waiter"); !waited.MatchString(got) {
		t.Errorf("the waiter's trace is %s", got)
	}
}

func TestBatchCountsTheKeysOfEachStep(t *testing.T) {
	server := testserver.Redis(t)
	store := mt.Store(t, server, "shop")
	w := watch(t, store)
	mt.Read(t.Context(), t, mt.Open(t, mt.Options{Name: "c", Store: mt.Store(t, server, "shop")}), "shared")
	c := mt.Open(t, mt.Options{Name: "c", Store: store, LoadMany: func(_ context.Context, keys []string) (map[string]string, error) {
		return map[string]string{keys[0]: "secret"}, nil
	}})
	ctx, _ := w.request(t, "batch")
	_, err := c.GetMany(ctx, []string{"shared", "a", "b"})
	mt.Check(t, err)
	w.want(t, "batch", "batch(miss:source(redis_read:mixed*3 lease:won*2 load:loaded*2 fill:mixed*2))")

	// Redis takes no writes, so an invalidation is owed, and that key goes round Redis.
	mt.Check(t, server.Client().Do(t.Context(), "ACL", "SETUSER", "default", "-eval", "-evalsha").Err())
	if err := c.Invalidate(ctx, "secret-owed"); !errors.Is(err, larder.ErrPending) {
		t.Fatalf("Invalidate returned %v", err)
	}
	ctx, _ = w.request(t, "owed")
	mt.Read(ctx, t, c, "secret-owed")
	w.want(t, "owed", "owed(miss:source(redis_read:bypassed load:loaded))")
}

func TestRefusalByRedisIsOnTheStepAlone(t *testing.T) {
	server := testserver.Redis(t)
	store := mt.Store(t, server, "shop")
	w, c := watch(t, store), mt.Open(t, mt.Options{Name: "c", Store: store})
	mt.Read(t.Context(), t, c, "first")
	mt.Check(t, server.Client().ConfigSet(t.Context(), "maxmemory", "1").Err())
	ctx, _ := w.request(t, "full")
	mt.Read(ctx, t, c, "secret")
	if got := w.trace(t, "full"); !regexp.MustCompile(`^full\(miss:source\(redis_read:miss lease:failed!\S+ load:loaded\)\)$`).MatchString(got) {
		t.Errorf("the trace is %s", got)
	}
}

// local runs a test under synctest, on a cache with no store. Its loader takes a second, and then makes a query.
func local(t *testing.T, opts mt.Options, test func(*testing.T, *watcher, *mt.Cache)) {
	synctest.Test(t, func(t *testing.T) {
		var w *watcher
		load := opts.Load
		opts.Load = func(ctx context.Context, key string) (string, error) {
			time.Sleep(time.Second)
			if w.query(ctx); load != nil {
				return load(ctx, key)
			}
			return key, nil
		}
		c := mt.Open(t, opts)
		w = watch(t, nil, c)
		test(t, w, c)
	})
}

func TestLoaderGetsOnlyTheSpan(t *testing.T) {
	type userKey struct{}
	local(t, mt.Options{Load: func(ctx context.Context, _ string) (string, error) {
		return fmt.Sprint(ctx.Value(userKey{}), baggage.FromContext(ctx).Len()), nil
	}}, func(t *testing.T, w *watcher, c *mt.Cache) {
		ctx, _ := w.request(t, "request")
		bag, err := baggage.Parse("user=alice")
		mt.Check(t, err)
		if got, _ := c.Get(baggage.ContextWithBaggage(context.WithValue(ctx, userKey{}, "alice"), bag), "k"); got != "<nil> 0" {
			t.Errorf("the loader saw this value and count of baggage: %s", got)
		}
		w.want(t, "request", "request(miss:source(load:loaded(query)))")
	})
}

func TestCallerThatIsNotTraced(t *testing.T) {
	local(t, mt.Options{}, func(t *testing.T, w *watcher, c *mt.Cache) {
		unsampled := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}})
		mt.Read(trace.ContextWithSpanContext(t.Context(), unsampled), t, c, "a")
		if n := len(w.spans.Started()); n != 0 {
			t.Errorf("a caller that is not sampled began %d spans", n)
		}
		mt.Read(t.Context(), t, c, "b")
		if spans := w.spans.Started(); len(spans) != 1 || spans[0].Name() != "query" {
			t.Errorf("a caller with no span began %d spans, want only the loader's", len(spans))
		}
	})
}

func TestRefreshIsALinkedRoot(t *testing.T) {
	local(t, mt.Options{TTL: time.Minute, StaleWhileRevalidate: time.Hour}, func(t *testing.T, w *watcher, c *mt.Cache) {
		mt.Read(t.Context(), t, c, "secret")
		time.Sleep(2 * time.Minute)
		ctx, _ := w.request(t, "request")
		mt.Read(ctx, t, c, "secret")
		time.Sleep(2 * time.Second)
		w.want(t, "request", "request")
		w.want(t, "larder.refresh", "refresh:source->request(slot_wait:granted load:loaded(query))")
	})
}

func TestFailuresShowTheirKindAndNoText(t *testing.T) {
	local(t, mt.Options{LoadTimeout: time.Minute, Load: func(ctx context.Context, key string) (string, error) {
		switch key {
		case "absent":
			return "", larder.ErrNotFound
		case "panic":
			panic("secret")
		case "hang":
			<-ctx.Done()
		}
		return "", fmt.Errorf("row secret: %w", &time.ParseError{Value: "secret"})
	}}, func(t *testing.T, w *watcher, c *mt.Cache) {
		for key, want := range map[string]string{
			"absent": "(miss:source(load:absent(query)))",
			"fail":   "(miss:source!*time.ParseError(load:failed!*time.ParseError(query)))",
			"panic":  "(miss:source!*errors.errorString(load:failed!*errors.errorString(query)))",
			"hang":   "(miss:source!timeout(load:failed!timeout(query)))",
		} {
			ctx, _ := w.request(t, key)
			_, _ = c.Get(ctx, key)
			w.want(t, key, key+want)
		}
	})
}

func TestQueuedShedAndAbandonedLoads(t *testing.T) {
	local(t, mt.Options{MaxLoads: 1, MaxQueuedLoads: 1}, func(t *testing.T, w *watcher, c *mt.Cache) {
		for _, name := range []string{"impatient", "queued", "shed"} {
			ctx, _ := w.request(t, name)
			if name == "impatient" {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, time.Millisecond)
				t.Cleanup(cancel)
			}
			go func() { _, _ = c.Get(ctx, name) }()
			synctest.Wait()
		}
		time.Sleep(3 * time.Second)
		w.want(t, "impatient", "impatient(miss:none!timeout(load:loaded(query)))")
		w.want(t, "queued", "queued(miss:source(slot_wait:granted load:loaded(query)))")
		w.want(t, "shed", "shed(miss:none!overloaded(slot_wait:failed!overloaded))")
	})
}

func TestCallersThatShareABatch(t *testing.T) {
	var w *watcher
	local(t, mt.Options{MaxLoads: 1, LoadMany: func(ctx context.Context, _ []string) (map[string]string, error) {
		w.query(ctx)
		return map[string]string{"b": "", "c": ""}, nil
	}}, func(t *testing.T, watcher *watcher, c *mt.Cache) {
		w = watcher
		for _, name := range []string{"a", "b", "c"} { // The first leaves at once, and the others gather behind it.
			ctx, _ := w.request(t, name)
			go mt.Read(ctx, t, c, name)
			synctest.Wait()
		}
		time.Sleep(3 * time.Second)
		w.want(t, "b", "b(miss:source(slot_wait:granted load:loaded(query)))")
		w.want(t, "c", "c(miss:source(slot_wait:granted->b/miss/slot_wait load:loaded->b/miss/load))")
	})
}
