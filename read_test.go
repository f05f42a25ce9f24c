package larder_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder/larder"
)

func TestCacheLivesAndClosesInsideSynctest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s source
		c := open(t, options{Load: s.load, TTL: time.Minute})
		for range 100_000 { // Dense enough for the cached clock.
			equal(t, "value", get(t, c, "k"), "k")
		}
		equal(t, "loads", s.loads.Load(), 1)
		time.Sleep(time.Minute)
		equal(t, "cached after its TTL", cached(t, c, "k"), false)

		time.Sleep(2 * time.Second)
		stats := c.Stats()
		equal(t, "time of the loads", stats.LoadLatency.String(), "1×1s")
		stats.LoadLatency = larder.Latency{}
		equal(t, "stats", stats, larder.Stats{LocalHits: 99_999, LocalMisses: 2, Loads: 1, Expirations: 1})
	})
}

func TestLifetimesSpreadOverTheLastFifthOfTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := open(t, larder.Options[int, int]{TTL: 100 * time.Second})
		for i := range 2000 {
			check(t, c.Set(t.Context(), i, i))
		}
		alive := func(after time.Duration) (n int) {
			time.Sleep(after)
			for i := range 2000 {
				if cached(t, c, i) {
					n++
				}
			}
			return n
		}
		equal(t, "alive just before 80s", alive(80*time.Second-1), 2000)
		if n := alive(10*time.Second + 1); n < 800 || n > 1200 {
			t.Fatalf("%d of 2000 alive at 90s", n)
		}
		equal(t, "alive at 100s", alive(10*time.Second), 0)
	})
}

func TestAbsenceLastsNotFoundTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := open(t, options{NotFoundTTL: time.Second, Load: func(context.Context, string) (string, error) {
			return "ignored", fmt.Errorf("wrapped: %w", larder.ErrNotFound)
		}})
		for _, wantLoads := range []uint64{1, 1, 2} {
			v, err := c.Get(t.Context(), "k")
			equal(t, "result", fmt.Sprint(v, err == larder.ErrNotFound), "true") //nolint:errorlint // The identity is the point.
			equal(t, "loads", c.Stats().Loads, wantLoads)
			equal(t, "cached", cached(t, c, "k"), false)
			time.Sleep(time.Second / 2)
		}
	})
}

func TestFirstCallerCancelsAndNineGetTheValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s source
		c := open(t, options{Load: s.load})
		ctx, cancel := context.WithCancel(t.Context())
		first := startGet(ctx, c, "k")
		var others []*call[string]
		for range 9 {
			others = append(others, startGet(t.Context(), c, "k"))
		}

		start := time.Now()
		cancel()
		wantErr(t, first.failure(), context.Canceled)
		equal(t, "wait", time.Since(start), 0)
		for _, other := range others {
			equal(t, "value", other.get(t), "k")
		}
		equal(t, "loads", s.loads.Load(), 1)
		equal(t, "coalesced", c.Stats().Coalesced, 9)
	})
}

func TestLoadOutlivesImpatientCallersButAQueuedOneDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s source
		c := open(t, options{Load: s.load, MaxLoads: 1})
		ctx, cancel := context.WithCancel(t.Context())
		startGet(ctx, c, "running")
		startGet(ctx, c, "queued")
		cancel()
		time.Sleep(time.Minute)
		equal(t, "cached", cached(t, c, "running"), true)
		equal(t, "loads", s.loads.Load(), 1)
	})
}

func TestLoaderSeesNoCallersValuesUnlessTheUserOptsIn(t *testing.T) {
	type tenantKey struct{}
	load := func(ctx context.Context, _ string) (string, error) {
		_, hasDeadline := ctx.Deadline()
		return fmt.Sprint(ctx.Value(tenantKey{}), hasDeadline), nil
	}
	ctx := context.WithValue(t.Context(), tenantKey{}, 7)
	v, err := open(t, options{Load: load}).Get(ctx, "k")
	check(t, err)
	equal(t, "by default", v, "<nil> true")

	v, err = open(t, options{Load: load, LoadContext: func(caller context.Context) context.Context { return caller }}).Get(ctx, "k")
	check(t, err)
	equal(t, "opted in", v, "7 true")
}

func TestLoaderThatIgnoresItsDeadlineFreesCallersButKeepsItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan struct{})
		c := open(t, options{MaxLoads: 1, LoadTimeout: time.Second, Load: func(context.Context, string) (string, error) {
			<-stuck
			return "late", nil
		}})
		wantErr(t, startGet(t.Context(), c, "k").failure(), context.DeadlineExceeded)
		wantErr(t, startGet(t.Context(), c, "k").failure(), larder.ErrOverloaded)
		close(stuck)
		synctest.Wait()
		equal(t, "the late value is cached", cached(t, c, "k"), false)
		equal(t, "value", get(t, c, "k"), "late")
	})
}

func TestLoadersErrorIsWrappedAndNotCached(t *testing.T) {
	boom := errors.New("boom")
	c := open(t, options{Name: "users", Load: func(context.Context, string) (string, error) { return "half", boom }})
	for range 2 {
		v, err := c.Get(t.Context(), "k")
		wantErr(t, err, boom)
		equal(t, "result", v+err.Error(), `larder: cache "users": load: boom`)
	}
	equal(t, "load errors", c.Stats().LoadErrors, 2)
}

func TestCachesShareABudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s source
		opts := options{Load: s.load, Budget: larder.NewBudget(3)}
		caches := []*larder.Cache[string, string]{open(t, opts), open(t, opts)}
		var calls []*call[string]
		for i := range 20 {
			calls = append(calls, startGet(t.Context(), caches[i%2], fmt.Sprint(i)))
		}
		for _, c := range calls {
			c.get(t)
		}
		equal(t, "peak", s.peak.Load(), 3)
	})
}

func TestRule14LoadsOfOneKeyAreCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s source
		var version int
		c := open(t, larder.Options[string, int]{})
		read := func(ctx context.Context) (int, error) {
			v := version
			_, err := s.load(ctx, "")
			return v, err
		}
		done := make(chan error)
		for i := range 100 {
			version = i
			check(t, c.Invalidate(t.Context(), "k"))
			go func() {
				v, err := c.GetWith(t.Context(), "k", read)
				if err == nil && v < i {
					err = fmt.Errorf("read %d got version %d", i, v)
				}
				done <- err
			}()
			synctest.Wait()
		}
		for range 100 {
			check(t, <-done)
		}
		equal(t, "peak", s.peak.Load(), 3)
		equal(t, "loads", s.loads.Load(), 4)
	})
}

func TestOneCallersChangesReachNoOther(t *testing.T) {
	type page struct{ Roles []string }
	synctest.Test(t, func(t *testing.T) {
		row := &page{Roles: []string{"guest"}}
		c := open(t, larder.Options[int, *page]{Load: func(context.Context, int) (*page, error) {
			time.Sleep(time.Second)
			return row, nil
		}})
		first, second := startGet(t.Context(), c, 1), startGet(t.Context(), c, 1)
		first.get(t).Roles[0] = "first"
		equal(t, "from the shared load", second.get(t).Roles[0], "guest")
		row.Roles[0] = "the loader's"
		get(t, c, 1).Roles[0] = "a hit's"
		equal(t, "from a hit", get(t, c, 1).Roles[0], "guest")
	})
}

func TestSetKeepsItsOwnCopy(t *testing.T) {
	for name, opts := range map[string]larder.Options[int, []int]{"default": {}, "Clone": {Clone: slices.Clone[[]int]}} {
		c, v := open(t, opts), []int{1}
		check(t, c.Set(t.Context(), 1, v))
		v[0] = 2
		equal(t, name, get(t, c, 1)[0], 1)
	}
}

func TestSetWinsOverAnEarlierLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s source
		c := open(t, options{})
		go func() {
			_, _ = c.GetWith(t.Context(), "k", func(ctx context.Context) (string, error) { return s.load(ctx, "loaded") })
		}()
		synctest.Wait()
		check(t, c.Set(t.Context(), "k", "set"))
		time.Sleep(time.Minute)
		equal(t, "value", get(t, c, "k"), "set")
	})
}

func TestCacheWithALoaderRefusesSet(t *testing.T) {
	wantErrText(t, open(t, options{Load: new(source).load}).Set(t.Context(), "k", "v"), "Invalidate")
}

func TestHitAllocatesNothing(t *testing.T) {
	c := open(t, larder.Options[string, *int]{ShareValues: true})
	check(t, c.Set(t.Context(), "k", new(int)))
	ctx := t.Context()
	equal(t, "allocations", testing.AllocsPerRun(1000, func() { _, _ = c.Get(ctx, "k") }), 0)
}

func TestValueAboveMaxLocalValueBytesIsNotKept(t *testing.T) {
	c := open(t, options{MaxLocalValueBytes: 100})
	check(t, c.Set(t.Context(), "k", "small"))
	equal(t, "small is cached", cached(t, c, "k"), true)
	check(t, c.Set(t.Context(), "k", strings.Repeat("x", 101)))
	equal(t, "anything is cached", cached(t, c, "k"), false)
}

func TestOverLongKeyIsRefusedByEveryMethod(t *testing.T) {
	c, key := open(t, options{}), strings.Repeat("x", 4097)
	_, getErr := c.Get(t.Context(), key)
	_, _, peekErr := c.Peek(t.Context(), key)
	for _, err := range []error{getErr, peekErr, c.Set(t.Context(), key, "v"), c.Invalidate(t.Context(), key)} {
		wantErrText(t, err, "limit of 4096 bytes")
	}
}

func TestCloseEndsWaitingAndLaterCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s source
		c := open(t, options{Load: s.load, MaxLoads: 1})
		get(t, c, "cached")
		running, queued := startGet(t.Context(), c, "running"), startGet(t.Context(), c, "queued")
		check(t, c.Close())
		for _, err := range []error{
			running.failure(), queued.failure(), startGet(t.Context(), c, "cached").failure(), c.Invalidate(t.Context(), "k"),
		} {
			wantErr(t, err, larder.ErrClosed)
		}
	})
}

func TestWhatALoaderReturnsAfterItsContextEndedIsDiscarded(t *testing.T) {
	c := open(t, larder.Options[int, string]{LoadTimeout: time.Millisecond, Load: func(ctx context.Context, _ int) (string, error) {
		<-ctx.Done()
		return "half", nil
	}})
	for key := range 100 {
		_, err := c.Get(t.Context(), key)
		wantErr(t, err, context.DeadlineExceeded)
	}
}

func TestCacheNeedNotBeClosedInsideSynctest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, err := larder.New(options{TTL: time.Hour, Load: new(source).load})
		check(t, err)
		equal(t, "value", get(t, c, "k"), "k")
	})
}
