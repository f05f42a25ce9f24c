package larder

import (
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/observe"
	"github.com/larder/larder/internal/store"
)

// This file applies invalidations to this process, whether they are its own or were heard.

// drop detaches the flights of the keys, and forgets what is known of them.
func (c *Cache[K, V]) drop(keys ...K) {
	if len(keys) == 1 {
		c.flights.Invalidate(keys[0], func() { c.forget(keys[0]) })
	} else {
		c.flights.InvalidateTogether(keys, c.forget)
	}
}

func (c *Cache[K, V]) forget(key K) {
	c.noteWrite(key)
	c.discard(key)
	if c.filter != nil {
		c.filter.add(key) // The write may have been an insert.
	}
}

func (c *Cache[K, V]) discard(key K) {
	c.deleteCopy(key)
	c.endBackoff(key)
	if c.ahead != nil {
		c.ahead.invalidated(key)
	}
}

func (c *Cache[K, V]) dropAll() {
	c.flights.InvalidateAll(func() {
		c.writeLog.AddAll()
		c.copies.Clear()
		c.backoffs.Clear()
		c.dropAbsences()
	})
}

// dropAbsences forgets all that says that keys are missing.
func (c *Cache[K, V]) dropAbsences() {
	if c.absences != nil {
		c.absences.Clear()
	}
	c.keysMayHaveAppeared()
}

func (c *Cache[K, V]) keysMayHaveAppeared() {
	if c.ahead != nil {
		c.ahead.invalidatedAll()
	}
	if c.filter != nil {
		c.filter.void()
	}
}

// listener applies what the store hears.
type listener[K comparable, V any] struct{ c *Cache[K, V] }

func (l listener[K, V]) Attached(shelf store.Shelf, hearing store.Hearing) {
	l.c.shelf, l.c.hearing = shelf, hearing
}

func (l listener[K, V]) Stats() Stats { return l.c.Stats() }

func (l listener[K, V]) Observe(o observe.Observer) { l.c.Observe(o) }

// Drop ignores text that is no key of this build's type, since no copy can have it.
func (l listener[K, V]) Drop(texts []string) {
	keys := make([]K, 0, len(texts))
	for _, text := range texts {
		if key, err := l.c.keys.Decode(text); err == nil {
			keys = append(keys, key)
		}
	}
	l.c.drop(keys...)
}

func (l listener[K, V]) DropTags(texts []string) { l.c.dropTags(texts) }

func (l listener[K, V]) DropAll() { l.c.dropAll() }

// Gap leaves the copies where they are. Each takes the slow path once, which compares it with its own link's gap.
func (l listener[K, V]) Gap() {
	c := l.c
	c.flights.InvalidateIf(func(f *flightOf[K, V]) bool {
		_, gap := c.cover(f.Key)
		return f.Task.created <= gap
	}, func() {
		c.writeLog.AddAll()
		c.copies.Doubt()
		c.keysMayHaveAppeared()
	})
}

func (l listener[K, V]) Holds(text string) bool {
	key, err := l.c.keys.Decode(text)
	// Flights come first, since one stores its copy as it ends.
	return err == nil && (l.c.flights.Any(key, func(*flightOf[K, V]) bool { return true }) || l.c.findCopy(new(localCopy[K, V]), key, 0))
}

func (l listener[K, V]) Written(text string, at clock.Time, found store.Marks, patient bool) bool {
	c := l.c
	key, _ := c.keys.Decode(text) // Holds has decoded it already.
	var cp localCopy[K, V]
	outdated := c.flights.Any(key, func(f *flightOf[K, V]) bool {
		return f.Task.created <= at && f.Task.errand.Marks().Outdated(found)
	}) || c.findCopy(&cp, key, 0) && cp.fetched <= at && cp.tags != nil && store.Marks(cp.tags.Marks).Outdated(found)
	if outdated && patient && (cp.tags == nil || found.Entry == 0) {
		return false
	}
	switch {
	case !outdated:
	case found.Entry == 0:
		c.drop(key)
	default: // Most likely another process has refreshed it, which is no write to the source.
		c.flights.Invalidate(key, func() { c.discard(key) })
	}
	return true
}

func (l listener[K, V]) Wake(text string) {
	if key, err := l.c.keys.Decode(text); err == nil {
		l.c.flights.Wake(key)
	}
}

func (l listener[K, V]) Heard(sent clock.Time) {
	l.c.heard.Store(int64(sent))
	l.c.copies.SetHorizon(sent.Add(share(l.c.hearing.MaxLag, minLagShare)))
}
