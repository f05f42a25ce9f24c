package redisstore

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/larder/larder/internal/clock"
)

// This file has the ways in which the store's goroutines wait for each other.

// bell cuts a pause short.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// pause sleeps for between half of d and d, so that a fleet does not retry in step. It is false if ctx ended.
func pause(ctx context.Context, d time.Duration, hurry bell) bool {
	return clock.SleepUnless(ctx, d-rand.N(d/2), hurry)
}

// outcome is an error or nil, which is set once and can be waited for.
type outcome struct {
	once sync.Once
	done chan struct{}
	err  error
}

func newOutcome() *outcome { return &outcome{done: make(chan struct{})} }

func (o *outcome) set(err error) {
	o.once.Do(func() {
		o.err = err
		close(o.done)
	})
}

func (o *outcome) wait(ctx context.Context) error {
	select {
	case <-o.done:
		return o.err
	case <-ctx.Done():
		return ctx.Err()
	}
}
