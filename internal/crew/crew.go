// Package crew runs jobs on goroutines that are reused while work is steady.
// A new goroutine must grow its stack, which costs more than all the rest of a miss.
package crew

import (
	"context"
	"runtime/pprof"
	"sync"
	"time"
)

const (
	maxIdle = 256
	// dismissAfter is the longest that an idle goroutine is kept.
	dismissAfter = 100 * time.Millisecond
)

// Crew runs one function. It never makes a job wait.
type Crew[T any] struct {
	run func(T)

	mu     sync.Mutex // guards the fields below
	idle   []chan T
	timer  *time.Timer // nil unless a dismissal is due
	closed bool
}

// New returns a crew with no goroutines.
func New[T any](run func(T)) *Crew[T] {
	// In testing/synctest, known by a clock with no monotonic reading, an idle goroutine would fail the user's test.
	now := time.Now()
	return &Crew[T]{run: run, closed: now == now.Round(0)} //nolint:staticcheck // Only == sees that reading.
}

// Go is "go run(job)".
func (c *Crew[T]) Go(job T) {
	c.mu.Lock()
	n := len(c.idle) - 1
	if n < 0 {
		c.mu.Unlock()
		go c.work(job)
		return
	}
	jobs := c.idle[n]
	c.idle = c.idle[:n]
	c.mu.Unlock()
	jobs <- job
}

func (c *Crew[T]) work(job T) {
	jobs := make(chan T, 1)
	for more := true; more; job, more = <-jobs {
		pprof.SetGoroutineLabels(context.Background()) // Or the first caller is charged for every job.
		c.run(job)
		if !c.rest(jobs) {
			return
		}
	}
}

func (c *Crew[T]) rest(jobs chan T) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || len(c.idle) == maxIdle {
		return false
	}
	c.idle = append(c.idle, jobs)
	if c.timer == nil {
		c.timer = time.AfterFunc(dismissAfter, c.dismiss)
	}
	return true
}

func (c *Crew[T]) dismiss() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, jobs := range c.idle {
		close(jobs)
	}
	if c.timer != nil {
		c.timer.Stop()
	}
	c.idle, c.timer = nil, nil
}

// Close ends the idle goroutines. Later jobs still run, each on a goroutine of its own.
func (c *Crew[T]) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.dismiss()
}
