package clock

import (
	"testing"
	"testing/synctest"
	"time"
)

func withCached(t *testing.T, f func(*testing.T, *Cached)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var c Cached
		c.Init()
		defer c.Stop()
		f(t, &c)
	})
}

// readAt counts reads at the given rate for a while, in bursts a millisecond apart.
func readAt(c *Cached, perSecond int, d time.Duration) {
	for range d / time.Millisecond {
		time.Sleep(time.Millisecond)
		for range perSecond / 1000 {
			c.read()
		}
	}
}

func (c *Cached) read() {
	if c.Count() {
		c.Correct()
	}
}

func (c *Cached) dense() bool { return Time(c.ceiling.Load()) != Never }

// beginSpell reads fast enough for every sample to have a correction, on whichever stripe.
func beginSpell(t *testing.T, c *Cached) {
	t.Helper()
	if readAt(c, 500_000, 20*time.Millisecond); !c.dense() {
		t.Fatal("dense reads use the real clock")
	}
}

// freeze lets time pass without the timer, as the first reader after SIGCONT sees it.
func freeze(c *Cached, d time.Duration) {
	c.timer.Stop()
	time.Sleep(d)
}

func TestLightLoadNoticesAFreezeAtOnce(t *testing.T) {
	for name, load := range map[string]func(*Cached){
		"steady":    func(c *Cached) { readAt(c, 80_000, 100*time.Millisecond) },
		"one burst": func(c *Cached) { readAt(c, 5_000_000, 5*time.Millisecond) },
		"slowed": func(c *Cached) {
			readAt(c, 500_000, 20*time.Millisecond)
			readAt(c, 50_000, 20*time.Millisecond)
		},
	} {
		withCached(t, func(t *testing.T, c *Cached) {
			load(c)
			deadline := Now().Add(time.Minute)
			if freeze(c, time.Minute); c.Before(deadline) {
				t.Errorf("%s: a deadline that passed in a freeze is still to come", name)
			}
		})
	}
}

func TestDenseReadersNoticeAFreezeThemselves(t *testing.T) {
	withCached(t, func(t *testing.T, c *Cached) {
		beginSpell(t, c)
		deadline := Now().Add(time.Minute)
		freeze(c, time.Minute)
		// A goroutine changes stripe if its stack moves, so allow for that once.
		for n := 0; c.Before(deadline); n++ {
			if c.read(); n > 2*correctEvery {
				t.Fatalf("%d reads after the deadline", n)
			}
		}
	})
}

func TestDeadlinesAreExactAfterADenseSpell(t *testing.T) {
	for _, d := range []time.Duration{time.Microsecond, spellTimeout, margin, time.Hour} {
		withCached(t, func(t *testing.T, c *Cached) {
			beginSpell(t, c)
			deadline := Now().Add(d)
			if time.Sleep(d - 1); !c.Before(deadline) {
				t.Errorf("a deadline of %v came early", d)
			}
			if time.Sleep(time.Nanosecond); c.Before(deadline) {
				t.Errorf("a deadline of %v came late", d)
			}
		})
	}
}

func TestStopEndsTheSpellForGood(t *testing.T) {
	withCached(t, func(t *testing.T, c *Cached) {
		beginSpell(t, c)
		c.Stop()
		readAt(c, 500_000, 20*time.Millisecond)
		if c.dense() || c.timer.Stop() || c.Reads() != 20_000 {
			t.Errorf("dense: %v, reads: %d", c.dense(), c.Reads())
		}
	})
}
