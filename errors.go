package larder

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// Errors to test for with [errors.Is].
var (
	// ErrNotFound means that the key does not exist. A loader reports that with ErrNotFound
	// or [database/sql.ErrNoRows]; callers get ErrNotFound itself, from whichever tier.
	ErrNotFound = errors.New("larder: not found")

	// ErrPending means that an invalidation has taken effect in this process but may not have reached Redis.
	// It is retried until it lands, so there is no need to call again.
	ErrPending = errors.New("the invalidation has not reached Redis yet, and is being retried")

	// ErrOverloaded means that a read needed the source, and too many were waiting for it already.
	ErrOverloaded = errors.New("too many loads are waiting for the source")

	// ErrClosed means that the cache or its store was closed.
	ErrClosed = errors.New("closed")
)

var (
	errOwnKey    = errors.New("a loader read its own key, directly or through other loaders, and would wait for itself")
	errNotNeeded = errors.New("another flight has done the work of this refresh")
	errUnwound   = errors.New("the caller who was reading it from Redis panicked or exited")
	errGoexit    = errors.New("the loader called runtime.Goexit")
)

// wrap says which cache an error is from.
func (c *Cache[K, V]) wrap(err error) error {
	return wrapFor(c.opts.Name, err)
}

func wrapFor(name string, err error) error {
	switch {
	case err == nil:
		return nil
	case name == "":
		return fmt.Errorf("larder: %w", err)
	}
	return fmt.Errorf("larder: cache %q: %w", name, err)
}

// catchPanic is deferred around the user's code on a flight's goroutine, where a panic would end the process.
func (c *Cache[K, V]) catchPanic(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("panic: %v", p)
		c.log.Warn("larder: panic in a loader or codec", "stack", string(debug.Stack()))
	}
}
