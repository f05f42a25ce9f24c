package larder

import (
	"context"
	"sync/atomic"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/store"
)

// scope is what a context says about the reads made under it.
type scope struct {
	// parent is the running load that the context belongs to, if any.
	parent  *loadScope
	passive bool
	// Nothing that was last known to be current at since, or before, may answer them.
	since clock.Time
}

type scopeKey = store.ScopeKey

// usedPassive is set by the first call of Passive. Its contexts have no end, so it raises store.Scopes for good.
var usedPassive atomic.Bool

// Passive returns a context for exports and crawlers. Reads under it are answered from the cache if they can be,
// but store nothing, refresh nothing and do not count as popularity. So are the reads of the loaders that they run.
func Passive(ctx context.Context) context.Context {
	if !usedPassive.Load() {
		store.Scopes.Add(1) // First, so that it is counted before any caller returns.
		usedPassive.Store(true)
	}
	s := scopeOf(ctx)
	s.passive = true
	return context.WithValue(ctx, scopeKey{}, &s)
}

// ordinary reports whether reads under ctx may take the fast path.
func ordinary(ctx context.Context) bool {
	return store.Scopes.Load() == 0 || ctx.Value(scopeKey{}) == nil
}

func scopeOf(ctx context.Context) scope {
	switch s := ctx.Value(scopeKey{}).(type) {
	case *store.Floor:
		outer := scopeOf(s.Outer)
		outer.since = s.Since
		return outer
	case *scope:
		if s.parent != nil && s.parent.over.Load() {
			return scope{passive: s.passive}
		}
		return *s
	}
	return scope{}
}
