package larder

import (
	"cmp"
	"context"
	"sync"

	"github.com/larder/larder/internal/observe"
	"github.com/larder/larder/internal/store"
)

// This file tells an observer the steps of a miss or a refresh. Without one, all its types are nil.

// Observe is how package larderotel attaches itself. Programs do not call it.
func (c *Cache[K, V]) Observe(o observe.Observer) { c.observer.Set(o) }

// trail is the span of one read or refresh, under which the flights that it starts put their steps.
type trail struct {
	span   observe.Span
	linked *trail // the latest other one whose flight its reader has joined

	mu      sync.Mutex // guards the fields below
	waiting int        // flights that wait for a lease, which share one span
	wait    observe.Span
}

func newTrail(span observe.Span) *trail {
	if span == nil {
		return nil
	}
	return &trail{span: span}
}

// join notes that the reader waits for a flight with the given trail.
func (t *trail) join(other *trail) {
	if t != nil && other != nil && other != t && other != t.linked {
		t.linked = other
		t.span.Link(other.span)
	}
}

// endRead names the furthest place that the read had to go to.
func endRead[K comparable, V any](t *trail, lookups []lookup[K, V]) {
	var from Origin
	var err error
	for i := range lookups {
		l := &lookups[i]
		if from = max(from, l.from); err == nil && !isAbsence(l.err) {
			err = l.err
		}
	}
	t.span.End(from.String(), err)
}

func (t *trail) endRefresh(from Origin, err error) {
	if t == nil {
		return
	}
	if isAbsence(err) || err == errNotNeeded { //nolint:errorlint // It is never wrapped.
		err = nil
	}
	t.span.End(from.String(), err)
}

// noteWaiting records whether the errand's flight waits for another's lease.
func (t *trail) noteWaiting(e *errand, waiting bool) {
	if t == nil || e == nil || e.waitTraced == waiting {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.waitTraced = waiting; waiting {
		if t.waiting++; t.waiting == 1 {
			t.wait = t.span.Child(observe.LeaseWait, 1)
		}
	} else if t.waiting--; t.waiting == 0 {
		t.wait.End("ended", nil)
	}
}

// step is one step of a batch. It has a span for each read that the batch serves.
type step []observe.Span

func beginStep[K comparable, V any](name observe.Step, flights []*flightOf[K, V]) (s step) {
	// The flights of one read stand together.
	for i, next := 0, 0; i < len(flights); i = next {
		t := flights[i].Task.trail
		for next < len(flights) && flights[next].Task.trail == t {
			next++
		}
		if t != nil {
			if s = append(s, t.span.Child(name, next-i)); len(s) > 1 {
				s[len(s)-1].Link(s[0])
			}
		}
	}
	return s
}

// context returns what makes a loader's own spans nest under the step, or nil.
func (s step) context() context.Context {
	if s == nil {
		return nil
	}
	return s[0].Context()
}

func (s step) end(outcome string, err error) {
	for _, span := range s {
		span.End(outcome, err)
	}
}

var stateNames = [...]string{
	store.Missing: "miss", store.Found: "hit", store.Held: "held", store.Released: "released", store.Changed: "changed",
	store.Won: "won", store.Filled: "filled", store.Rejected: "rejected", store.Failed: "failed",
}

func outcomeOf(t *store.Ticket) string {
	if t.State == store.Failed && t.Owed {
		return "bypassed" // Redis was not asked, so it has not failed.
	}
	return stateNames[t.State]
}

// endVisit ends the step of a round trip to Redis.
func endVisit(s step, tickets []*store.Ticket) {
	if s == nil {
		return
	}
	outcome, err := outcomeOf(tickets[0]), error(nil)
	for _, t := range tickets {
		if outcomeOf(t) != outcome {
			outcome = "mixed"
		}
		if t.State == store.Failed {
			err = cmp.Or(err, t.Err)
		}
	}
	s.end(outcome, err)
}

// endLoad ends the step of a load whose flights have their results.
func endLoad[K comparable, V any](s step, flights []*flightOf[K, V]) {
	if s == nil {
		return
	}
	outcome := "absent"
	for _, f := range flights {
		if r := &f.Task.result; r.err == nil {
			outcome = "loaded"
		} else if !r.absent() {
			s.end("failed", r.err)
			return
		}
	}
	s.end(outcome, nil)
}
