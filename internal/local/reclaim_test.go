package local

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder/larder/internal/clock"
)

func TestHitStopsAtUntilAndHorizon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tier, start := newTier(t, Config{}), clock.Now()
		tier.Put(1, 1, 0, start.Add(time.Minute), start.Add(time.Hour), tier.Generation())
		tier.SetHorizon(start.Add(time.Second))
		for _, deadline := range []time.Duration{time.Second, time.Minute} {
			time.Sleep(start.Add(deadline).Sub(clock.Now()) - 1)
			if tier.Hit(1) == nil {
				t.Fatalf("missed just before %v", deadline)
			}
			time.Sleep(time.Nanosecond)
			if tier.Hit(1) != nil || tier.Find(1) == nil {
				t.Fatalf("at %v, want no hit but the entry kept", deadline)
			}
			tier.SetHorizon(clock.Never)
		}
	})
}

func TestReclaimsUnreadEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tier, rings := newTier(t, Config{}), make(chan struct{}, 100)
		tier.alarm.ring = func() {
			rings <- struct{}{}
			tier.reclaim()
		}
		const each = splitAt / 2
		for k := range 3 * each {
			putFor(tier, k, time.Duration(3-k/each)*time.Hour) // Each batch expires before the last.
		}
		time.Sleep(time.Second)
		for hour := 1; hour <= 3; hour++ {
			time.Sleep(time.Hour)
			synctest.Wait()
			if s := tier.Stats(); s.Entries != (3-hour)*each || s.Expirations != uint64(hour*each) || len(rings) != hour {
				t.Fatalf("after %d h and %d rings: %+v", hour, len(rings), s)
			}
			checkStructure(t, tier)
		}
	})
}

func TestEmptyTierHasNoTimer(t *testing.T) {
	for name, empty := range map[string]func(*Tier[int, int]){
		"Delete": func(tier *Tier[int, int]) { tier.Delete(1) },
		"Clear":  (*Tier[int, int]).Clear,
		"expiry": func(*Tier[int, int]) { time.Sleep(time.Hour) },
	} {
		synctest.Test(t, func(t *testing.T) {
			tier := newTier(t, Config{})
			putFor(tier, 1, time.Minute)
			empty(tier)
			if tier.alarm.timer.Stop() {
				t.Errorf("the timer is set after %s", name)
			}
			putFor(tier, 1, 2*time.Minute)
			time.Sleep(time.Hour)
			if tier.Find(1) != nil {
				t.Errorf("an entry put after %s was not reclaimed", name)
			}
		})
	}
}
