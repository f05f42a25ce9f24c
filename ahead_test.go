package larder_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder/larder"
)

func TestRefreshAheadRenewsWhatIsReadAndLetsTheRestExpire(t *testing.T) {
	withVersions(t, options{RefreshAhead: 0.5}, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		get(t, c, "unread")
		get(t, c, "k")
		time.Sleep(24*time.Second - time.Millisecond)
		equal(t, "loads before half of the shortest life", s.count(), 2)
		time.Sleep(6*time.Second + time.Millisecond)
		equal(t, "loads after half of the longest", s.count(), 3)
		time.Sleep(time.Hour)
		equal(t, "loads once nobody reads", s.count(), 3)
		equal(t, "entries", c.Stats().Entries, 0)
	})
}

func TestNoTimerRunsALoaderOfGetWith(t *testing.T) {
	withVersions(t, options{RefreshAhead: 0.5}, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		for range 2 {
			_, err := c.GetWith(t.Context(), "digest", func(ctx context.Context) (string, error) { return s.load(ctx, "") })
			check(t, err)
		}
		time.Sleep(time.Hour)
		equal(t, "loads", s.count(), 2)
	})
}

func TestPinnedKeyStaysWithoutBeingRead(t *testing.T) {
	withVersions(t, options{RefreshAhead: 0.2}, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		check(t, c.Pin("home"))
		synctest.Wait()
		for range 100 {
			equal(t, "cached", cached(t, c, "home"), true)
			time.Sleep(6 * time.Second)
		}
		if n := s.count() - 1; n < 12 || n > 17 {
			t.Fatalf("%d loads in ten TTLs", n)
		}
		check(t, c.Invalidate(t.Context(), "home"))
		time.Sleep(time.Second + time.Millisecond*20)
		equal(t, "back after an invalidation", cached(t, c, "home"), true)

		c.Unpin("home")
		time.Sleep(2 * time.Minute)
		equal(t, "cached after Unpin", cached(t, c, "home"), false)
	})
	wantErrText(t, open(t, options{}).Pin("k"), "RefreshAhead")
}

func TestPinThatCannotStayInMemoryBacksOff(t *testing.T) {
	withVersions(t, options{RefreshAhead: 0.2, MaxLocalValueBytes: 1}, func(t *testing.T, c *larder.Cache[string, string], s *versions) {
		check(t, c.Pin("k"))
		time.Sleep(10 * time.Minute)
		if n := s.count(); n > 35 {
			t.Fatalf("%d loads", n)
		}
		c.Unpin("k")
	})
}

func TestValueWithAFixedEndIsNotRenewedOverAndOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s versions
		end := time.Now().Add(5 * time.Second)
		c := open(t, options{Load: s.load, RefreshAhead: 0.5, Lifetime: func(string, string) time.Duration { return time.Until(end) }})
		for range 400 {
			get(t, c, "k")
			time.Sleep(10 * time.Millisecond)
		}
		if n := s.count(); n > 3 {
			t.Fatalf("%d loads", n)
		}
	})
}
