package larder_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder/larder"
)

func tagWithKey(key, _ string) []string { return []string{key, "all"} }

func TestReadsNeverGoBackBesideClearsAndTagInvalidations(t *testing.T) {
	var written, invalidated atomic.Int64
	c := open(t, larder.Options[int, int64]{
		MaxEntries: 6,
		Load:       func(context.Context, int) (int64, error) { return written.Load(), nil },
		Tags:       func(int, int64) []string { return []string{"all"} },
	})
	var wg sync.WaitGroup
	for reader := range 4 {
		wg.Go(func() {
			for i := reader; invalidated.Load() < 1000; i++ {
				least := invalidated.Load()
				if v, err := c.Get(t.Context(), i%8); err != nil || v < least {
					t.Errorf("got version %d after %d was invalidated: %v", v, least, err)
					return
				}
			}
		})
	}
	for i := range 1000 {
		version := written.Add(1)
		if i%3 == 0 {
			check(t, c.Clear(t.Context()))
		} else {
			check(t, c.InvalidateTags(t.Context(), "all"))
		}
		invalidated.Store(version)
		get(t, c, i%8)
	}
	wg.Wait()
}

func TestTagInvalidationLeavesNoStaleValue(t *testing.T) {
	opts := options{Tags: tagWithKey, StaleWhileRevalidate: time.Hour, StaleIfError: time.Hour}
	withVersions(t, opts, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		get(t, c, "other")
		time.Sleep(time.Minute)
		s.behave(0, errDown)
		check(t, c.InvalidateTags(t.Context(), "k"))
		equal(t, "read", describe(t, c), "error in 0s")
		equal(t, "another key", get(t, c, "other"), "v2")
	})
}

func TestTooManyTagsAreAnError(t *testing.T) {
	c := open(t, options{Tags: func(_, value string) []string { return strings.Split(value, ",") }})
	wantErrText(t, c.Set(t.Context(), "k", strings.Repeat(",", 4096)), "4097 tags")
	wantErrText(t, c.Set(t.Context(), "k", strings.Repeat("x", 4097)), "limit of 4096 bytes")
}

func TestDeferredInvalidationsWaitForSend(t *testing.T) {
	c := open(t, options{Tags: tagWithKey})
	set := func() {
		for _, key := range []string{"a", "b"} {
			check(t, c.Set(t.Context(), key, "v"))
		}
	}
	state := func() string { return fmt.Sprint(cached(t, c, "a"), cached(t, c, "b")) }
	set()

	request, hangUp := context.WithCancel(t.Context())
	outer, sendOuter := larder.Defer(request)
	inner, sendInner := larder.Defer(outer)
	keys := []string{"a"}
	check(t, c.Invalidate(inner, keys...))
	keys[0] = "reused"
	check(t, c.InvalidateTags(outer, "b"))
	check(t, sendInner())
	equal(t, "before the outer send", state(), "true true")
	hangUp()
	check(t, sendOuter())
	equal(t, "after it", state(), "false false")

	set()
	check(t, sendOuter())
	equal(t, "after a second send", state(), "true true")
	check(t, c.Clear(inner))
	equal(t, "after a late invalidation", state(), "false false")
}

func TestReplicaLagBoundsOnlyLoadsSoonAfterAnInvalidation(t *testing.T) {
	for name, invalidate := range map[string]func(context.Context, *larder.Cache[string, string]) error{
		"key":   func(ctx context.Context, c *larder.Cache[string, string]) error { return c.Invalidate(ctx, "k") },
		"tag":   func(ctx context.Context, c *larder.Cache[string, string]) error { return c.InvalidateTags(ctx, "k") },
		"Clear": func(ctx context.Context, c *larder.Cache[string, string]) error { return c.Clear(ctx) },
	} {
		t.Run(name, func(t *testing.T) {
			opts := options{ReplicaLag: 2 * time.Second, Tags: tagWithKey, StaleWhileRevalidate: time.Hour}
			withVersions(t, opts, func(t *testing.T, c *larder.Cache[string, string], _ *versions) {
				check(t, invalidate(t.Context(), c))
				time.Sleep(time.Second)
				equal(t, "within the bound", get(t, c, "k")+get(t, c, "k"), "v2v2")
				get(t, c, "other")
				time.Sleep(time.Second)
				equal(t, "at the bound", get(t, c, "k"), "v4")
				time.Sleep(30 * time.Second)
				synctest.Wait()
				equal(t, "later", get(t, c, "k"), "v4")
				equal(t, "another key is cached", cached(t, c, "other"), name != "Clear")
			})
		})
	}
}

func TestCallerWhoComesAfterTheReplicaBoundDoesNotShareAnEarlierLoad(t *testing.T) {
	withVersions(t, options{ReplicaLag: time.Second}, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		s.behave(3*time.Second, nil)
		check(t, c.Invalidate(t.Context(), "k"))
		early := startGet(t.Context(), c, "k")
		time.Sleep(2 * time.Second)
		equal(t, "the late caller's value", get(t, c, "k"), "v3")
		equal(t, "the early caller's", early.get(t), "v2")
	})
}
