package larder

import (
	"context"
	"sync/atomic"
)

// scope is what a context says about the reads made under it.
type scope struct {
	// parent is the running load that the context belongs to, if any.
	parent   *loadScope
	untraced bool
}

type scopeKey struct{}

// scopes is zero while no context can have a scope, which spares hits the walk through theirs.
// It counts the running loads, plus one for good once NoTrace has been called.
var (
	scopes      atomic.Int64
	usedNoTrace atomic.Bool
)

// NoTrace returns a context for exports and crawlers. Reads under it are answered from the cache if they can be,
// but store nothing, refresh nothing and do not count as popularity. So are the reads of the loaders that they run.
func NoTrace(ctx context.Context) context.Context {
	if !usedNoTrace.Load() {
		scopes.Add(1) // First, so that it is counted before any caller returns.
		usedNoTrace.Store(true)
	}
	return context.WithValue(ctx, scopeKey{}, &scope{parent: scopeOf(ctx).parent, untraced: true})
}

// ordinary reports whether reads under ctx may take the fast path.
func ordinary(ctx context.Context) bool {
	return scopes.Load() == 0 || ctx.Value(scopeKey{}) == nil
}

func scopeOf(ctx context.Context) scope {
	s, ok := ctx.Value(scopeKey{}).(*scope)
	if !ok {
		return scope{}
	}
	if s.parent != nil && s.parent.over.Load() {
		return scope{untraced: s.untraced}
	}
	return *s
}
