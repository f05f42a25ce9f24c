package larder

import (
	"math"
	"testing"
	"time"

	"github.com/larder/larder/internal/clock"
)

func TestEarlyRefreshFollowsTheFormulaUpToItsCap(t *testing.T) {
	const draws = 50_000 // The tolerance below is over six standard deviations.
	now := clock.Now()
	for _, tc := range []struct {
		beta       float64
		took, left time.Duration
		want       float64
	}{
		{1, time.Second, 100 * time.Millisecond, math.Exp(-0.1)},
		{1, time.Second, time.Second, math.Exp(-1)},
		{1, time.Second, 3 * time.Second, math.Exp(-3)},
		{2, time.Second, time.Second, math.Exp(-0.5)},
		{1, time.Minute, 24 * time.Second, math.Exp(-0.4)},
		{1, time.Minute, 26 * time.Second, 0}, // More than a quarter of the life.
		{-1, time.Second, time.Millisecond, 0},
	} {
		c := &Cache[int, int]{opts: Options[int, int]{EarlyRefresh: tc.beta}}
		l := life{took: tc.took, expires: now.Add(tc.left), loaded: now.Add(tc.left - 100*time.Second)}
		due := 0
		for range draws {
			if c.dueEarly(&l, now) {
				due++
			}
		}
		if got := float64(due) / draws; math.Abs(got-tc.want) > 0.015 {
			t.Errorf("%+v: refreshed %.3f of the time", tc, got)
		}
	}
}
