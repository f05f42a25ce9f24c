// Package observe is the contract between a cache and the telemetry that watches it,
// so that the cache imports no SDK. Nothing here is called on a local hit, or is given a key, a tag or a value.
package observe

import (
	"context"
	"sync/atomic"
	"time"
)

// Observer is told of what counters cannot hold. Its methods must not block, or call the cache.
type Observer interface {
	// Miss begins the span of a read that memory could not answer, under the caller's. It may return nil.
	Miss(caller context.Context, cache string) Span
	// Refresh begins the span of a background refresh, linked to the span of the caller who set it off, if any. It may return nil.
	Refresh(caller context.Context, cache string) Span
	// Timed reports what a Histogram has just counted. cache is empty for a store's timings.
	Timed(what Timing, cache string, took time.Duration)
}

// Span is safe for concurrent use. It may be given children after its end, since a load outlives a caller who gives up.
type Span interface {
	// Child begins the span of a step that serves so many keys.
	Child(step Step, keys int) Span
	// Link notes that this span waits for work that is recorded under the other.
	Link(other Span)
	// Context returns a context that holds the span, and nothing of any caller's.
	Context() context.Context
	// End takes one word for how it went, from a small fixed set. An absence is not an error.
	End(outcome string, err error)
}

// Step is a part of a miss or a refresh.
type Step string

// The steps, in the order in which they can come.
const (
	Read      Step = "redis_read"
	SlotWait  Step = "slot_wait"
	Lease     Step = "lease"
	LeaseWait Step = "lease_wait"
	Load      Step = "load"
	Fill      Step = "fill"
)

// Timing names a histogram.
type Timing uint8

// The histograms.
const (
	LoadTime Timing = iota
	RedisTime
	InvalidationLag
)

// Hook holds an Observer that may be set while it is in use.
type Hook struct{ observer atomic.Pointer[Observer] }

// Set replaces the observer. It may be nil.
func (h *Hook) Set(o Observer) { h.observer.Store(&o) }

// Get returns nil if there is no observer.
func (h *Hook) Get() Observer {
	if o := h.observer.Load(); o != nil {
		return *o
	}
	return nil
}
