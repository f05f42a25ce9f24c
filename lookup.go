package larder

import (
	"context"
	"errors"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
)

// This file takes one key of a read through the steps on the caller's side: its copy, its flight, and the wait for that.

// reader is one call that the fast path could not answer.
type reader[V any] struct {
	scope
	ctx   context.Context
	kind  flight.Kind
	load  func(context.Context) (V, error) // GetWith's loader
	began clock.Time
	trail *trail // set at its first miss, if it is observed
	// hasCopy is set if memory has something for one of its keys, which StaleIfError might answer with.
	hasCopy bool
	// tagSeq is how many tag invalidations had been heard when the call began.
	tagSeq uint64
	// Counts for Stats, which are added at once so that the callers of a batch do not contend for each key.
	misses, coalesced uint64
}

// lookup is one key of such a call.
type lookup[K comparable, V any] struct {
	key    K
	flight *flightOf[K, V] // what the answer is still to come from

	value  V
	err    error
	loaded clock.Time
	from   Origin
	stale  bool
}

func (l *lookup[K, V]) answer(r *result[V], stale bool) {
	l.value, l.err, l.loaded, l.from, l.stale = r.value, r.err, r.loaded, r.from, stale
}

func (l *lookup[K, V]) answered() bool { return l.from != 0 || l.err != nil }

// answerFromMemory reports whether the lookup needs no flight.
func (c *Cache[K, V]) answerFromMemory(r *reader[V], l *lookup[K, V]) bool {
	if found := c.copies.Find(l.key) != nil; found || c.absences != nil { // Most misses need no closer look.
		r.hasCopy = r.hasCopy || found
		var cp localCopy[K, V]
		if c.useCopy(r, l, &cp) {
			c.afterRead(r, l, &cp.result)
			return true
		}
	}
	if c.filter != nil && r.kind == flight.Load && r.load == nil && c.filter.excludes(l.key, r.began, r.since) {
		c.counters.filtered.Add(1)
		r.misses++
		l.err = ErrNotFound
		return true
	}
	return false
}

// useCopy answers the lookup from the key's copy, if that may be served.
func (c *Cache[K, V]) useCopy(r *reader[V], l *lookup[K, V], cp *localCopy[K, V]) bool {
	if !c.findCopy(cp, l.key, r.since) || !c.servable(cp, r.began) {
		return false
	}
	l.answer(&cp.result, cp.stale)
	if r.passive {
		c.counters.passiveHits.Add(1)
		return true
	}
	cp.tier.Touch(cp.entry)
	if c.ahead == nil || r.kind == flight.Load && r.load == nil { // Other reads do not set the timer.
		cp.entry.Confirm(cp.generation)
	}
	return true
}

// board gives the lookup a flight to wait for, or else its result. It reports whether the caller must run that flight.
func (c *Cache[K, V]) board(r *reader[V], l *lookup[K, V]) (started bool) {
	if o := c.observer.Get(); o != nil && r.trail == nil {
		r.trail = newTrail(o.Miss(r.ctx, c.opts.Name))
	}
	since, rel := max(r.since, c.joinableSince(r.began)), unrelated
	if r.parent != nil && r.kind == flight.Load {
		rel = r.parent.relationTo(c, l.key)
	}
	switch rel {
	case ownKey:
		l.err = c.wrap(errOwnKey)
	case ownBatch:
		started = c.startFlight(r, l, clock.Never)
	default:
		if l.flight = c.flights.Join(l.key, r.kind, since); l.flight != nil {
			r.coalesced++
		} else {
			started = c.startFlight(r, l, since)
		}
	}

	// Two loaders may have begun to wait for each other at once.
	if l.flight != nil && r.parent != nil && waitUnder(r.parent, c, l.flight) > max(rel, ownCache) && !started {
		l.flight.Leave()
		l.flight = nil
		return c.board(r, l)
	}
	if l.flight != nil && rel == ownCache && !started {
		l.flight.Wake() // If it waits for a lease, it must not any more.
	}
	if l.from != FromMemory {
		r.misses++
	}
	if started && rel == ownBatch {
		// It loads alone, so that a loader that truly needs its own key is found out at the next step.
		c.goFetch(l.flight)
		return false
	}
	return started
}

// startFlight starts the key's flight, unless a copy or another flight has appeared since the lookup last looked.
func (c *Cache[K, V]) startFlight(r *reader[V], l *lookup[K, V], since clock.Time) (started bool) {
	kind := r.kind
	if r.passive && kind == flight.Load {
		kind = flight.Passive
	}
	f, err := c.newFlight(r, l.key, kind)
	if err == nil && f == nil {
		l.err = ErrNotFound
		return false
	}
	if err == nil {
		err = r.ctx.Err()
	}
	if err != nil {
		l.err = c.wrap(err)
		return false
	}

	f.Private = c.opts.usesRedis() && r.parent == nil
	var role flight.Role
	var cp localCopy[K, V]
	switch l.flight, role = c.flights.Start(f, since, func() bool { return c.useCopy(r, l, &cp) }); {
	case role == flight.Joined:
		r.coalesced++
	case l.from == FromMemory:
		c.afterRead(r, l, &cp.result)
	case role == flight.None:
		l.err = c.wrap(ErrClosed)
	}
	return role == flight.Started
}

// await sets the lookup's result from its flight. It is false if the read must begin again.
func (c *Cache[K, V]) await(r *reader[V], l *lookup[K, V]) bool {
	f := l.flight
	r.trail.join(f.Task.trail)
	if c.opts.StaleIfError > 0 && r.kind == flight.Load && !f.Unshared() && !c.landsInTime(r, f) && c.useFallback(r, l) {
		return true // The caller does not leave the flight, so the load goes on.
	}
	if err := f.Wait(r.ctx); err != nil {
		l.err = c.wrap(err)
		return true
	}

	got := &f.Task.result
	expired := got.expires != 0 && got.expires <= r.began
	l.answer(got, got.err == nil && expired)
	switch {
	case got.err != nil && !got.absent():
		if c.opts.StaleIfError > 0 && !c.closed() {
			c.useFallback(r, l)
		}
	case got.bound != 0 && got.bound <= r.began, expired && c.servableUntil(&got.life) <= r.began:
		return false // The flight stalled with its value in hand, and this caller came after the value's end.
	case got.tags != nil && got.tags.Checked.Load() < r.tagSeq && c.outdated(got):
		return false // This caller came after a tag invalidation, which the flight could not know to cover it.
	default:
		c.afterRead(r, l, got)
	}
	return true
}

// landsInTime is false if the soft timeout or the caller's deadline comes before the flight's end.
func (c *Cache[K, V]) landsInTime(r *reader[V], f *flightOf[K, V]) bool {
	clock.SleepUnless(r.ctx, r.began.Add(c.opts.SoftTimeout).Sub(clock.Now()), f.Done())
	return isClosed(f.Done()) || errors.Is(r.ctx.Err(), context.Canceled)
}

// useFallback answers the lookup with a value in its StaleIfError window, if there is one.
// It looks only now, since what was there when the read began may have been invalidated.
func (c *Cache[K, V]) useFallback(r *reader[V], l *lookup[K, V]) bool {
	var cp localCopy[K, V]
	stale := l.flight.Task.fallback.Load()
	if stale == nil || stale.fetched <= r.since || l.flight.Detached() || c.outdated(stale) {
		if stale = &cp.result; !c.findCopy(&cp, l.key, r.since) || c.hearing.Deaf && r.began >= cp.trustedUntil {
			return false
		}
	}
	if stale.absent() || clock.Now() >= c.windowEnd(&stale.life, c.opts.StaleIfError) {
		return false
	}
	l.answer(stale, true)
	r.parent.inherit(stale.bound)
	c.counters.staleHits.Add(1)
	return true
}

// afterRead follows a read that was answered with a value.
func (c *Cache[K, V]) afterRead(r *reader[V], l *lookup[K, V], got *result[V]) {
	r.parent.inherit(got.bound)
	if l.stale {
		c.counters.staleHits.Add(1)
	}
	if l.err != nil || l.from == FromSource || r.kind != flight.Load || r.passive {
		return
	}
	c.refreshIfDue(r, l.key, got, l.stale)
	if c.ahead != nil && r.load == nil {
		c.ahead.arm(l.key, c.renewalTime(&got.life))
	}
}
