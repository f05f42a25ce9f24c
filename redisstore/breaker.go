package redisstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// failuresToOpen is more than one because a single pooled connection may have gone dead while idle.
	failuresToOpen = 2
	maxProbePause  = 500 * time.Millisecond
)

var errBreakerOpen = errors.New("the breaker is open")

// breaker keeps callers from waiting for a node that is failing. It is closed again by probes
// in the background, and never by a caller's command, so that no caller waits while it is open.
type breaker struct {
	ctx     context.Context // ends the probes
	probe   func() error
	changed func(cause error)

	failures atomic.Int32 // in a row
	cause    atomic.Pointer[error]
	mu       sync.Mutex // orders the changes and their reports
}

// err is nil while the breaker is closed, or if there is none.
func (b *breaker) err() error {
	if b == nil {
		return nil
	}
	if cause := b.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

// record notes the end of a batch: nil, or an error that unavailable accepts.
func (b *breaker) record(err error) {
	switch {
	case b == nil:
	case err == nil:
		b.failures.Store(0)
	case b.failures.Add(1) >= failuresToOpen || replied(err, "READONLY"):
		if b.change(fmt.Errorf("%w: %w", errBreakerOpen, err)) {
			go b.recover()
		}
	}
}

func (b *breaker) change(cause error) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if (cause == nil) == (b.err() == nil) || b.ctx.Err() != nil {
		return false
	}
	if cause == nil {
		b.failures.Store(0)
		b.cause.Store(nil)
	} else {
		b.cause.Store(&cause)
	}
	b.changed(cause)
	return true
}

// recover runs until the breaker has closed, or ctx ends.
func (b *breaker) recover() {
	for backoff := minBackoff; b.err() != nil && pause(b.ctx, backoff, nil); backoff = min(2*backoff, maxProbePause) {
		if b.try() {
			return
		}
	}
}

// try probes once, and closes the breaker if that works.
func (b *breaker) try() bool {
	if b.probe() != nil {
		return false
	}
	b.change(nil)
	return true
}
