package store

import (
	"context"
	"sync/atomic"

	"github.com/larder/larder/internal/clock"
)

// ScopeKey is the one key under which a context says anything to a cache, so that a hit looks for one at most.
type ScopeKey struct{}

// Scopes is zero while no context can have a value for ScopeKey, which spares hits the walk through theirs.
var Scopes atomic.Int64

// Floor is a value for ScopeKey: reads must not use what was last known to be current at Since or before.
type Floor struct {
	Since clock.Time
	// Outer may have a value of its own.
	Outer context.Context
}

// WithFloor returns a context with a Floor, which holds until done is called.
func WithFloor(ctx context.Context, since clock.Time) (_ context.Context, done func()) {
	Scopes.Add(1)
	return context.WithValue(ctx, ScopeKey{}, &Floor{since, ctx}), func() { Scopes.Add(-1) }
}
