// Package deferred holds back the invalidations that are made under a context.
package deferred

import (
	"context"
	"errors"
	"sync"
)

type key struct{}

type queue struct {
	outer context.Context // which may collect in its turn

	mu   sync.Mutex // guards the fields below
	held []func(context.Context) error
	sent bool
}

// Collect returns a context under which Run holds invalidations back, and the function that sends them.
// After an error that is pending it waits no more, and leaves the rest to be retried too.
func Collect(ctx context.Context, pending error) (context.Context, func() error) {
	q := &queue{outer: context.WithoutCancel(ctx)}
	return context.WithValue(ctx, key{}, q), func() error {
		q.mu.Lock()
		held := q.held
		q.held, q.sent = nil, true
		q.mu.Unlock()

		ctx, stopWaiting := context.WithCancel(q.outer)
		defer stopWaiting()
		var errs []error
		for _, invalidate := range held {
			err := Run(ctx, invalidate)
			if err != nil && (ctx.Err() == nil || !errors.Is(err, pending)) {
				errs = append(errs, err)
			}
			if errors.Is(err, pending) {
				stopWaiting()
			}
		}
		return errors.Join(errs...)
	}
}

// Without returns a context under which nothing is held back.
func Without(ctx context.Context) context.Context {
	return context.WithValue(ctx, key{}, (*queue)(nil))
}

// Run calls invalidate now, or holds it back and returns nil if ctx is still collecting.
func Run(ctx context.Context, invalidate func(context.Context) error) error {
	for q := queueOf(ctx); q != nil; q = queueOf(q.outer) {
		if q.hold(invalidate) {
			return nil
		}
	}
	return invalidate(ctx)
}

func queueOf(ctx context.Context) *queue {
	q, _ := ctx.Value(key{}).(*queue)
	return q
}

func (q *queue) hold(invalidate func(context.Context) error) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.sent {
		q.held = append(q.held, invalidate)
	}
	return !q.sent
}
