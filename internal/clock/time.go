// Package clock tells monotonic time, so that no deadline depends on the wall clock.
package clock

import (
	"math"
	"time"
)

// Time is an instant on this process's monotonic clock, in nanoseconds.
// The zero Time is before every instant that Now returns.
type Time int64

// Never is after every instant that Now returns.
const Never Time = math.MaxInt64

// offset keeps Now positive inside testing/synctest, whose clock starts in the year 2000.
const offset = 1 << 61

var origin = time.Now()

// Now reads the real clock.
func Now() Time { return Time(time.Since(origin)) + offset }

// Add returns t+d, or Never if that would overflow.
func (t Time) Add(d time.Duration) Time {
	if d > 0 && t > Never-Time(d) {
		return Never
	}
	return t + Time(d)
}

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }
