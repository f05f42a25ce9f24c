package local

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder/larder/internal/clock"
)

// reclaimTick is the grain of the reclaiming timer: entries go at most this long after expiry.
const reclaimTick = clock.Time(time.Second)

// alarm is a timer set for the earliest of the deadlines that it was given.
type alarm struct {
	due  atomic.Int64 // Never while the timer is not set
	ring func()

	mu     sync.Mutex // guards the fields below, and writing due
	timer  *time.Timer
	closed bool
}

// cover makes sure that the alarm rings within a tick after the deadline.
func (a *alarm) cover(deadline clock.Time) {
	if deadline >= clock.Time(a.due.Load())-reclaimTick {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	now := clock.Now()
	due := max(deadline, now)/reclaimTick*reclaimTick + reclaimTick
	if a.closed || due >= clock.Time(a.due.Load()) {
		return
	}
	a.due.Store(int64(due))
	if a.timer == nil {
		a.timer = time.AfterFunc(due.Sub(now), a.ring)
	} else {
		a.timer.Reset(due.Sub(now))
	}
}

// cancelIf unsets the alarm if idle reports true. It is marked unset before idle is asked,
// so a racing writer either is seen by idle, or sees the mark and sets the alarm again.
func (a *alarm) cancelIf(idle func() bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	due := a.due.Swap(int64(clock.Never))
	if !idle() {
		a.due.Store(due)
	} else if a.timer != nil {
		a.timer.Stop()
	}
}

func (a *alarm) cancel() { a.cancelIf(func() bool { return true }) }

func (a *alarm) close() {
	a.mu.Lock()
	a.closed = true
	a.mu.Unlock()
	a.cancel()
}

// reclaim removes the expired entries, and sets the alarm for the next. It runs on the
// timer's goroutine, and ends early if the tier is closed.
func (t *Tier[K, T]) reclaim() {
	t.alarm.cancel()
	now, next := clock.Now(), clock.Never
	l := t.layout.Load()
	for i := 0; i < len(l.shards); {
		s := t.lock(l, i)
		if s == nil {
			l, i = t.layout.Load(), 0
			continue
		}
		earliest := s.expire(now)
		l.unlock(i)
		if earliest > now {
			next = min(next, earliest)
			i++
		}
	}
	t.alarm.cover(next)
	t.tidy()
}
