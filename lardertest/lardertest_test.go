package lardertest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/larder/larder"
	"github.com/larder/larder/lardertest"
	"github.com/larder/larder/redisstore"
)

const ttl = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// shop is three instances in front of a source that has one price for every product.
type shop struct {
	*lardertest.Fleet
	t            *testing.T
	caches       [3]*larder.Cache[string, int64]
	price, loads atomic.Int64
	loading      func() // if set, runs in each load
}

func newShop(t *testing.T, opts redisstore.Options) *shop {
	s := &shop{t: t}
	s.Fleet = lardertest.New(t, len(s.caches), opts)
	for i := range s.caches {
		cache, err := larder.New(larder.Options[string, int64]{
			Name: "price", Store: s.Store(i), TTL: ttl,
			Tags: func(key string, _ int64) []string { return []string{key[:1]} },
			Load: func(context.Context, string) (int64, error) {
				s.loads.Add(1)
				if s.loading != nil {
					s.loading()
				}
				return s.price.Load(), nil
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { cache.Close() })
		s.caches[i] = cache
	}
	return s
}

// want reads key on the given instances.
func (s *shop) want(key string, price int64, instances ...int) {
	s.t.Helper()
	for _, i := range instances {
		if got, err := s.caches[i].Get(s.t.Context(), key); got != price || err != nil {
			s.t.Errorf("instance %d: %s costs %d, %v; want %d", i, key, got, err, price)
		}
	}
}

func (s *shop) wantLoads(n int64) {
	s.t.Helper()
	if got := s.loads.Load(); got != n {
		s.t.Errorf("%d loads, want %d", got, n)
	}
}

func (s *shop) invalidate(instance int, key string, want error) {
	s.t.Helper()
	if err := s.caches[instance].Invalidate(s.t.Context(), key); !errors.Is(err, want) {
		s.t.Fatalf("instance %d: Invalidate returned %v, want %v", instance, err, want)
	}
}

func onBothClocks(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	t.Run("real", test)
	t.Run("synctest", func(t *testing.T) { synctest.Test(t, test) })
}

func TestInvalidationCrossesInstances(t *testing.T) {
	onBothClocks(t, func(t *testing.T) {
		s := newShop(t, redisstore.Options{})
		for price := range int64(20) {
			s.price.Store(price)
			s.invalidate(int(price%3), "tea", nil)
			s.Sync()
			s.want("tea", price, 0, 1, 2)
		}
		s.wantLoads(20)
	})
}

func TestTagsCrossInstances(t *testing.T) {
	onBothClocks(t, func(t *testing.T) {
		s := newShop(t, redisstore.Options{})
		s.want("tea", 0, 0, 1, 2)
		s.want("jam", 0, 0, 1, 2)
		s.price.Store(1)
		if err := s.caches[0].InvalidateTags(t.Context(), "t"); err != nil {
			t.Fatal(err)
		}
		s.Sync()
		s.want("tea", 1, 2, 1, 0)
		s.want("jam", 0, 2, 1, 0)
	})
}

func TestOneLoadForTheFleet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t, redisstore.Options{})
		s.loading = func() { time.Sleep(3 * time.Second) } // longer than a lease, so it is renewed
		var readers sync.WaitGroup
		for i := range 30 {
			readers.Go(func() { s.want("tea", 0, i%3) })
		}
		readers.Wait()
		s.wantLoads(1)
	})
}

func TestCutInstanceOwesItsInvalidationUntilRestored(t *testing.T) {
	onBothClocks(t, func(t *testing.T) {
		s := newShop(t, redisstore.Options{})
		for old := range int64(2) {
			s.want("tea", old, 0, 1, 2)
			s.Cut(2)
			s.price.Store(old + 1)
			s.invalidate(2, "tea", larder.ErrPending)
			s.Sync()
			s.want("tea", old+1, 2)
			s.want("tea", old, 0, 1)

			s.Restore(2)
			s.want("tea", old+1, 0, 1, 2)
		}
		s.invalidate(2, "tea", nil)
	})
}

func TestCutInstanceReadsFromItsLoader(t *testing.T) {
	onBothClocks(t, func(t *testing.T) {
		s := newShop(t, redisstore.Options{})
		s.want("tea", 0, 0)
		s.price.Store(1)
		s.Cut(1)
		s.want("tea", 1, 1)
		s.want("tea", 0, 2)
		s.invalidate(1, "tea", larder.ErrPending) // The test may end in debt.
	})
}

func TestCutInstanceStopsTrustingCopiesAfterMaxLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const maxLag = 2 * time.Second
		s := newShop(t, redisstore.Options{MaxLag: maxLag})
		s.want("tea", 0, 0, 1)
		s.Cut(1)
		s.price.Store(1)
		s.invalidate(0, "tea", nil)
		s.Sync()
		s.want("tea", 0, 1)
		time.Sleep(maxLag)
		s.want("tea", 1, 1)
		time.Sleep(ttl) // Many failed connections leave nothing running.
		s.want("jam", 1, 1)
		if open := s.Store(1).Stats().OpenBreakers; open != 1 {
			t.Errorf("%d breakers are open, want 1 as in a real outage", open)
		}
		s.Restore(1)
		s.invalidate(1, "tea", nil)
	})
}

func TestEntriesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t, redisstore.Options{})
		s.want("tea", 0, 0)
		s.price.Store(1)
		time.Sleep(ttl / 2)
		s.want("tea", 0, 1)
		time.Sleep(ttl)
		s.want("tea", 1, 2, 1, 0)
		s.wantLoads(2)
	})
}

func TestLongPipelinesDoNotStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t, redisstore.Options{})
		keys := make([]string, 100)
		for i := range keys {
			keys[i] = fmt.Sprintf("%02000d", i)
		}
		start := time.Now()
		for _, cache := range s.caches {
			if got, err := cache.GetMany(t.Context(), keys); len(got) != len(keys) || err != nil {
				t.Fatalf("got %d values, %v", len(got), err)
			}
		}
		s.wantLoads(int64(len(keys)))
		if waited := time.Since(start); waited > time.Second {
			t.Errorf("waited %v on the fake clock", waited)
		}
	})
}

func TestFleetsShareNothing(t *testing.T) {
	for price := range int64(4) {
		t.Run(fmt.Sprint(price), func(t *testing.T) {
			s := newShop(t, redisstore.Options{})
			s.price.Store(price)
			s.want("tea", price, 0)
			t.Parallel() // Every fleet has its entry by now.
			s.want("tea", price, 1, 2)
			s.wantLoads(1)
		})
	}
}

func TestSyncPassesOverAClosedStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t, redisstore.Options{})
		s.want("tea", 0, 1)
		if err := s.Store(2).Close(); err != nil {
			t.Fatal(err)
		}
		s.price.Store(1)
		s.invalidate(0, "tea", nil)
		s.Sync()
		s.want("tea", 1, 1)
	})
}

// doomed records why a test would have ended.
type doomed struct {
	testing.TB
	cause string
}

func (d *doomed) Fatal(args ...any) { d.Fatalf("%s", fmt.Sprint(args...)) }

func (d *doomed) Fatalf(format string, args ...any) {
	d.cause = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestMisuseEndsTheTestAndNamesTheCause(t *testing.T) {
	for want, misuse := range map[string]func(testing.TB){
		"at least 1 instance": func(tb testing.TB) { lardertest.New(tb, 0, redisstore.Options{}) },
		"must be PubSub":      func(tb testing.TB) { lardertest.New(tb, 1, redisstore.Options{Mode: redisstore.Tracking}) },
		"Options.MaxLag":      func(tb testing.TB) { lardertest.New(tb, 1, redisstore.Options{MaxLag: 1}) },
		"no instance 2":       func(tb testing.TB) { lardertest.New(tb, 2, redisstore.Options{}).Cut(2) },
		"no instance -1":      func(tb testing.TB) { lardertest.New(tb, 2, redisstore.Options{}).Store(-1) },
	} {
		tb := &doomed{TB: t}
		var test sync.WaitGroup
		test.Go(func() { misuse(tb) })
		test.Wait()
		if !strings.Contains(tb.cause, want) {
			t.Errorf("the test ended with %q, want %q", tb.cause, want)
		}
	}
}
