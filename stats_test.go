package larder_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/observe"
)

// wantStats compares every counter, so that one which moves when it should not is seen too.
func wantStats(t *testing.T, c *larder.Cache[string, string], want larder.Stats) {
	t.Helper()
	synctest.Wait()
	got := c.Stats()
	got.LoadLatency, got.Bytes = larder.Latency{}, 0
	if got != want {
		t.Fatalf("the stats are\n%+v, want\n%+v", got, want)
	}
}

func TestStatsFollowTheReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := false
		c := open(t, options{
			Name: "c", TTL: time.Minute, NotFoundTTL: 24 * time.Hour, StaleWhileRevalidate: time.Hour, MaxLoads: 1, MaxQueuedLoads: 1,
			Load: func(_ context.Context, key string) (string, error) {
				time.Sleep(time.Second)
				switch {
				case down:
					return "", errors.New("down")
				case key == "absent":
					return "", larder.ErrNotFound
				}
				return key, nil
			},
		})

		first, second, queued := startGet(t.Context(), c, "a"), startGet(t.Context(), c, "a"), startGet(t.Context(), c, "absent")
		wantErr(t, startGet(t.Context(), c, "shed").failure(), larder.ErrOverloaded)
		equal(t, "the shared value", first.get(t), second.get(t))
		wantErr(t, queued.failure(), larder.ErrNotFound)
		want := larder.Stats{Name: "c", LocalMisses: 4, Coalesced: 1, Loads: 2, LoadsShed: 1, Entries: 1, Absences: 1}
		wantStats(t, c, want)

		get(t, c, "a")
		wantErr(t, startGet(t.Context(), c, "absent").failure(), larder.ErrNotFound)
		want.LocalHits = 2
		wantStats(t, c, want)

		time.Sleep(2 * time.Minute)
		down = true
		get(t, c, "a")
		time.Sleep(2 * time.Second)
		want.LocalHits, want.StaleHits, want.Loads, want.LoadErrors, want.Refreshes, want.RefreshErrors = 3, 1, 3, 1, 1, 1
		wantStats(t, c, want)

		check(t, c.Invalidate(t.Context(), "a", "never read"))
		want.Drops, want.Entries = 1, 0
		wantStats(t, c, want)
	})
}

func TestStatsTellWhyACopyWent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := open(t, options{TTL: time.Minute, MaxEntries: 2, Policy: larder.LRU, Load: new(source).load})
		for _, key := range []string{"a", "b", "c"} {
			get(t, c, key)
		}
		time.Sleep(time.Hour)
		get(t, c, "d")
		check(t, c.Clear(t.Context()))
		wantStats(t, c, larder.Stats{LocalMisses: 4, Loads: 4, Evictions: 1, Expirations: 2, Drops: 1})
	})
}

func TestLoadLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := open(t, larder.Options[time.Duration, int]{LoadTimeout: time.Hour, Load: func(_ context.Context, took time.Duration) (int, error) {
			time.Sleep(took)
			return 0, nil
		}})
		loads := []time.Duration{0, time.Millisecond, time.Millisecond + 1, time.Minute}
		for _, took := range loads {
			get(t, c, took)
		}
		got := c.Stats().LoadLatency
		equal(t, "the count", got.Count, 4)
		equal(t, "the sum", got.Sum, time.Minute+2*time.Millisecond+1)
		for _, bucket := range got.Buckets {
			var want uint64
			for _, took := range loads {
				if took <= bucket.UpTo {
					want++
				}
			}
			equal(t, "the loads up to "+bucket.UpTo.String(), bucket.Count, want)
		}
	})
}

// forbidden is an observer that panics at any call.
type forbidden struct{ observe.Observer }

func TestHitsDoNotReachTheObserver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := open(t, options{Load: new(source).load})
		get(t, c, "a")
		c.Observe(forbidden{})
		get(t, c, "a")
		cached(t, c, "a")
		_, _, err := c.GetInfo(t.Context(), "a")
		check(t, err)
		_, err = c.GetMany(t.Context(), []string{"a"})
		check(t, err)
		equal(t, "hits", c.Stats().LocalHits, 4)
	})
}
