package larder

import (
	"time"

	"github.com/larder/larder/internal/clock"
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
	c.deleteCopy(key)
	c.endBackoff(key)
	if c.ahead != nil {
		c.ahead.invalidated(key)
	}
	if c.filter != nil {
		c.filter.add(key) // The write may have been an insert.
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
	if c.ahead != nil {
		c.ahead.invalidatedAll()
	}
	if c.absences != nil {
		c.absences.Clear()
	}
	if c.filter != nil {
		c.filter.void()
	}
}

// listener applies what the store hears.
type listener[K comparable, V any] struct{ c *Cache[K, V] }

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

func (l listener[K, V]) Wake(text string) {
	if key, err := l.c.keys.Decode(text); err == nil {
		l.c.flights.Wake(key)
	}
}

func (l listener[K, V]) Heard(sent clock.Time, maxLag time.Duration) {
	l.c.maxLag.Store(int64(maxLag))
	l.c.heard.Store(int64(sent))
	l.c.copies.SetHorizon(sent.Add(share(maxLag, minLagShare)))
}
