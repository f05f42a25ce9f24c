package larder_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder/larder"
)

var errDown = errors.New("the source is down")

// versions is a source whose nth load returns "vn".
type versions struct {
	mu    sync.Mutex // guards the fields below
	loads int
	delay time.Duration
	err   error
}

func (s *versions) load(context.Context, string) (string, error) {
	s.mu.Lock()
	s.loads++
	v, delay, err := fmt.Sprint("v", s.loads), s.delay, s.err
	s.mu.Unlock()
	time.Sleep(delay)
	return v, err
}

func (s *versions) behave(delay time.Duration, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delay, s.err = delay, err
}

func (s *versions) count() int {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loads
}

// withVersions runs test in a bubble, on a cache with a TTL of a minute whose key "k" has just been loaded.
func withVersions(t *testing.T, opts options, test func(*testing.T, *larder.Cache[string, string], *versions)) {
	synctest.Test(t, func(t *testing.T) {
		var s versions
		opts.TTL, opts.Load = time.Minute, s.load
		c := open(t, opts)
		get(t, c, "k")
		test(t, c, &s)
		time.Sleep(24 * time.Hour) // Loaders that ignore their context must end too.
	})
}

// describe reads "k" and says what came of it, and how long that took.
func describe(t *testing.T, c *larder.Cache[string, string]) string {
	start := time.Now()
	v, info, err := c.GetInfo(t.Context(), "k")
	if err != nil {
		return fmt.Sprintf("error in %v", time.Since(start))
	}
	return fmt.Sprintf("%s from %v, age %v, stale %v, in %v", v, info.From, info.Age, info.Stale, time.Since(start))
}

func TestStaleValueIsReturnedAtOnceAndRefreshedOnce(t *testing.T) {
	withVersions(t, options{StaleWhileRevalidate: time.Minute}, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		s.behave(time.Second, nil)
		time.Sleep(30 * time.Second)
		equal(t, "fresh", describe(t, c), "v1 from memory, age 30s, stale false, in 0s")
		time.Sleep(89 * time.Second)
		for range 10 {
			equal(t, "stale", describe(t, c), "v1 from memory, age 1m59s, stale true, in 0s")
		}
		time.Sleep(2 * time.Second)
		equal(t, "refreshed", describe(t, c), "v2 from memory, age 1s, stale false, in 0s")
		time.Sleep(119 * time.Second)
		equal(t, "past the window", describe(t, c), "v3 from source, age 0s, stale false, in 1s")
		equal(t, "stale hits", c.Stats().StaleHits, 10)
	})
}

func TestFailedRefreshKeepsTheValueBacksOffAndExtendsNothing(t *testing.T) {
	withVersions(t, options{StaleWhileRevalidate: time.Minute}, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		s.behave(0, errDown)
		time.Sleep(time.Minute)
		for range 6000 {
			equal(t, "value", get(t, c, "k"), "v1")
			time.Sleep(10 * time.Millisecond)
		}
		if n := s.count() - 1; n < 7 || n > 10 || c.Stats().RefreshErrors != uint64(n) {
			t.Fatalf("%d refreshes, of which %d were counted as failed", n, c.Stats().RefreshErrors)
		}
		equal(t, "past the window", describe(t, c), "error in 0s")
	})
}

func TestRefreshThatNeverReturnsTimesOut(t *testing.T) {
	opts := options{StaleWhileRevalidate: time.Second, LoadTimeout: 5 * time.Second}
	withVersions(t, opts, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		s.behave(time.Hour, nil)
		time.Sleep(time.Minute)
		equal(t, "value", get(t, c, "k"), "v1")
		time.Sleep(time.Second)
		equal(t, "a read that joins the refresh", describe(t, c), "error in 4s")
		equal(t, "loads", s.count(), 2)
	})
}

func TestInvalidationDiscardsAHeldRefresh(t *testing.T) {
	withVersions(t, options{StaleWhileRevalidate: time.Hour}, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		s.behave(time.Second, nil)
		time.Sleep(time.Minute)
		get(t, c, "k")
		equal(t, "loads", s.count(), 2)
		check(t, c.Invalidate(t.Context(), "k"))
		time.Sleep(time.Minute)
		equal(t, "value", get(t, c, "k"), "v3")
	})
}

func TestRefreshThatFindsTheKeyGoneRemovesIt(t *testing.T) {
	withVersions(t, options{StaleWhileRevalidate: time.Hour}, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		s.behave(0, larder.ErrNotFound)
		time.Sleep(time.Minute)
		get(t, c, "k")
		synctest.Wait()
		equal(t, "cached", cached(t, c, "k"), false)
	})
}

func TestRefreshesGiveWayToCallersWhoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s source
		c := open(t, options{Load: s.load, TTL: time.Minute, StaleWhileRevalidate: time.Hour, MaxLoads: 4})
		for _, pause := range []time.Duration{time.Minute, 0} {
			for i := range 20 {
				get(t, c, fmt.Sprint(i))
			}
			time.Sleep(pause)
		}
		synctest.Wait()
		equal(t, "refreshes at once", s.running.Load(), 2)

		start := time.Now()
		var calls []*call[string]
		for i := range 6 {
			calls = append(calls, startGet(t.Context(), c, fmt.Sprint("new", i)))
		}
		for _, c := range calls {
			c.get(t)
		}
		equal(t, "the callers' wait", time.Since(start), 2*time.Second)
		time.Sleep(time.Minute)
		equal(t, "loads", s.loads.Load(), 46)
	})
}

func TestStaleIfError(t *testing.T) {
	withVersions(t, options{StaleIfError: time.Minute}, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		time.Sleep(time.Minute)
		s.behave(0, errDown)
		equal(t, "after a failure", describe(t, c), "v1 from memory, age 1m0s, stale true, in 0s")

		s.behave(3*time.Second, nil)
		equal(t, "during a slow load", describe(t, c), "v1 from memory, age 1m0.5s, stale true, in 500ms")
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		equal(t, "at the caller's deadline", startGet(ctx, c, "k").get(t), "v1")
		time.Sleep(3 * time.Second)
		equal(t, "after it", get(t, c, "k"), "v3")

		s.behave(0, errDown)
		time.Sleep(2 * time.Minute)
		equal(t, "past the window", describe(t, c), "error in 0s")
	})
}

func TestStaleIfErrorAnswersForAnOverloadedSource(t *testing.T) {
	opts := options{StaleIfError: time.Hour, MaxLoads: 1, MaxQueuedLoads: 1}
	withVersions(t, opts, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		time.Sleep(time.Minute)
		s.behave(time.Second, nil)
		startGet(t.Context(), c, "running")
		startGet(t.Context(), c, "queued")
		equal(t, "read", describe(t, c), "v1 from memory, age 1m0s, stale true, in 0s")
	})
}

func TestInvalidatedValueIsNoFallback(t *testing.T) {
	withVersions(t, options{StaleIfError: time.Hour}, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		time.Sleep(time.Minute)
		s.behave(time.Second, errDown)
		during := startGet(t.Context(), c, "k")
		check(t, c.Invalidate(t.Context(), "k"))
		wantErr(t, startGet(t.Context(), c, "k").failure(), errDown)
		wantErr(t, during.failure(), errDown)
	})
}

func TestLifetimeBoundsJitterAndStaleWindows(t *testing.T) {
	opts := options{StaleWhileRevalidate: time.Hour, StaleIfError: time.Hour, Lifetime: func(key, _ string) time.Duration {
		return map[string]time.Duration{"k": 5 * time.Second}[key]
	}}
	withVersions(t, opts, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		equal(t, "values not to be cached", get(t, c, "never")+get(t, c, "never"), "v2v3")
		s.behave(0, errDown)
		time.Sleep(4*time.Second - time.Millisecond)
		equal(t, "within its life", describe(t, c), "v1 from memory, age 3.999s, stale false, in 0s")
		time.Sleep(time.Second + time.Millisecond)
		equal(t, "after it", describe(t, c), "error in 0s")
	})
}

func TestEarlyRefreshSparesReadersTheWait(t *testing.T) {
	withVersions(t, options{}, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		s.behave(time.Second, nil)
		time.Sleep(time.Minute)
		get(t, c, "k")
		start := time.Now()
		const reads, gap = 12_000, 20 * time.Millisecond
		for range reads {
			get(t, c, "k")
			time.Sleep(gap)
		}
		equal(t, "time spent waiting", time.Since(start)-reads*gap, 0)
		if n := s.count() - 2; n < 4 || n > 6 {
			t.Fatalf("%d loads in four TTLs", n)
		}
	})
}

func TestPassiveReadsLeaveNothingBehind(t *testing.T) {
	opts := options{StaleWhileRevalidate: time.Hour, Lifetime: func(string, string) time.Duration { return math.MaxInt64 }}
	withVersions(t, opts, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		pages := open(t, options{Load: c.Get})
		ctx := larder.Passive(t.Context())
		time.Sleep(time.Minute)
		equal(t, "a stale copy", startGet(ctx, c, "k").get(t), "v1")
		equal(t, "a miss", startGet(ctx, c, "other").get(t), "v2")
		equal(t, "a nested miss", startGet(ctx, pages, "other").get(t), "v3")
		equal(t, "loads", s.count(), 3)
		equal(t, "entries", c.Stats().Entries+pages.Stats().Entries, 1)
	})
}

func TestPassiveReadsAreNoPopularity(t *testing.T) {
	c := open(t, options{MaxEntries: 2, Policy: larder.LRU, Load: func(_ context.Context, key string) (string, error) { return key, nil }})
	get(t, c, "old")
	get(t, c, "new")
	_, err := c.Get(larder.Passive(t.Context()), "old")
	check(t, err)
	get(t, c, "third")
	equal(t, "the older key is cached", cached(t, c, "old"), false)
}

func TestAbsencesCannotCrowdOutValues(t *testing.T) {
	c := open(t, larder.Options[int, int]{MaxEntries: 200, Policy: larder.LRU, NotFoundTTL: time.Hour, Load: func(_ context.Context, key int) (int, error) {
		if key >= 200 {
			return 0, larder.ErrNotFound
		}
		return key, nil
	}})
	for key := range 2000 {
		_, _ = c.Get(t.Context(), key)
	}
	equal(t, "values and absences", [2]int{c.Stats().Entries, c.Stats().Absences}, [2]int{200, 20})
}

func TestInvalidationEndsABackoff(t *testing.T) {
	withVersions(t, options{RefreshAhead: 0.2}, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		s.behave(0, larder.ErrNotFound)
		check(t, c.Pin("new"))
		time.Sleep(5*time.Minute + time.Second/2)
		s.behave(0, nil)
		check(t, c.Invalidate(t.Context(), "new"))
		time.Sleep(time.Second)
		equal(t, "cached", cached(t, c, "new"), true)
		c.Unpin("new")
	})
}
