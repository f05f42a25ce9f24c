package clock

import (
	"context"
	"time"
)

// Sleep waits for d. It is false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool { return SleepUnless(ctx, d, nil) }

// SleepUnless is Sleep that a receive from wake cuts short.
func SleepUnless(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
		return false
	}
	return true
}

// Backoff returns the pause that follows previous: twice as long, from shortest up to longest.
func Backoff(previous, shortest, longest time.Duration) time.Duration {
	return min(max(2*previous, shortest), longest)
}
