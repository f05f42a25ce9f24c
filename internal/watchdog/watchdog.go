// Package watchdog times out many short jobs with one timer.
// They all have the same limit, so their deadlines are in the order of their starts.
package watchdog

import (
	"sync"
	"time"

	"github.com/larder/larder/internal/clock"
)

// Job is told, on a goroutine of its own, that its time is up or that the watchdog has closed.
type Job interface{ CutShort() }

// Watch is a job's place in a Watchdog.
type Watch struct {
	job        Job
	deadline   clock.Time
	prev, next *Watch
}

// Watchdog holds the jobs that are running.
type Watchdog struct {
	limit time.Duration

	mu     sync.Mutex // guards the fields below, and every Watch
	ring   Watch      // next is the oldest job
	timer  *time.Timer
	closed bool
}

// New returns a watchdog that gives each job the time limit.
func New(limit time.Duration) *Watchdog {
	d := &Watchdog{limit: limit}
	d.ring.prev, d.ring.next = &d.ring, &d.ring
	return d
}

// Start watches a job that began at now. It is false if the watchdog has closed.
func (d *Watchdog) Start(w *Watch, job Job, now clock.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return false
	}
	*w = Watch{job: job, deadline: now.Add(d.limit), prev: d.ring.prev, next: &d.ring}
	w.prev.next, d.ring.prev = w, w
	if d.timer == nil {
		d.timer = time.AfterFunc(d.limit, d.check)
	}
	return true
}

// Stop reports whether the job ended in time. If not, CutShort has been or will be called.
func (d *Watchdog) Stop(w *Watch) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return w.unlink()
}

func (w *Watch) unlink() bool {
	if w.next == nil {
		return false
	}
	w.prev.next, w.next.prev = w.next, w.prev
	w.prev, w.next = nil, nil
	return true
}

// Close cuts every job short.
func (d *Watchdog) Close() {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	d.check()
}

func (d *Watchdog) check() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer != nil {
		d.timer.Stop()
		d.timer = nil
	}
	now := clock.Now()
	for w := d.ring.next; w != &d.ring; w = d.ring.next {
		if !d.closed && now < w.deadline {
			d.timer = time.AfterFunc(w.deadline.Sub(now), d.check)
			return
		}
		w.unlink()
		go w.job.CutShort()
	}
}
