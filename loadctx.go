package larder

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder/larder/internal/clock"
)

// loadContext is a loader's own context. Its timer and channel are made only if the loader asks for them.
type loadContext struct {
	life     context.Context // the cache's
	values   context.Context // nil unless the user opted in
	span     context.Context // nil unless the load is observed
	deadline clock.Time
	over     atomic.Bool // the loader has returned, or is no longer waited for

	mu       sync.Mutex // guards the fields below
	real     context.Context
	cancel   context.CancelFunc
	returned bool
}

func (l *loadContext) realize() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.real == nil {
		l.real, l.cancel = context.WithTimeout(l.life, l.deadline.Sub(clock.Now()))
		if l.returned {
			l.cancel()
		}
	}
	return l.real
}

// end cancels the context, since the loader has returned.
func (l *loadContext) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.over.Store(true)
	l.returned = true
	if l.cancel != nil {
		l.cancel()
	}
}

func (l *loadContext) Deadline() (time.Time, bool) { return l.realize().Deadline() }
func (l *loadContext) Done() <-chan struct{}       { return l.realize().Done() }
func (l *loadContext) Err() error                  { return l.realize().Err() }

func (l *loadContext) Value(key any) any {
	for _, ctx := range [...]context.Context{l.realize(), l.span, l.values} {
		if ctx == nil {
			continue
		}
		if v := ctx.Value(key); v != nil {
			return v
		}
	}
	return nil
}
