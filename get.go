package larder

import (
	"context"
	"errors"

	"github.com/larder/larder/internal/flight"
)

// This file has the other ways to read one key. Get itself begins read.go.

// GetWith is [Cache.Get] with a loader for this call, for keys that are digests of what the loader needs:
// a search filter, or a secret token. Callers with equal keys share one result, so the key must determine it.
// load may still run after GetWith has returned, to refresh the value or because ctx ended. No timer runs it.
func (c *Cache[K, V]) GetWith(ctx context.Context, key K, load func(context.Context) (V, error)) (V, error) {
	if load == nil {
		var zero V
		return zero, c.wrap(errors.New("GetWith was given a nil loader"))
	}
	return c.handOut(c.readOne(ctx, key, flight.Load, load))
}

// Peek is [Cache.Get] without loading. It reports false for a key that is not cached, or is cached as absent.
//
// When Redis fails, a cache with a loader reports false. One without has nowhere else
// that the value could be found, so there Peek and Get return the failure.
func (c *Cache[K, V]) Peek(ctx context.Context, key K) (V, bool, error) {
	v, err := c.handOut(c.readOne(ctx, key, flight.Peek, nil))
	if isAbsence(err) {
		return v, false, nil
	}
	return v, err == nil, err
}

func (c *Cache[K, V]) readOne(ctx context.Context, key K, kind flight.Kind, load func(context.Context) (V, error)) (V, error) {
	if ordinary(ctx) {
		if e := c.copies.Hit(key); e != nil {
			return e.Item.value, nil
		}
	}
	l := [1]lookup[K, V]{{key: key}}
	c.read(ctx, l[:], kind, load)
	return l[0].value, l[0].err
}

func (c *Cache[K, V]) defaultKind() flight.Kind {
	if c.opts.hasLoader() {
		return flight.Load
	}
	return flight.Peek
}

// handOut gives a caller its own copy of a value.
func (c *Cache[K, V]) handOut(v V, err error) (V, error) {
	if err != nil || c.clone == nil {
		return v, err
	}
	v, err = c.clone(v)
	return v, c.wrap(err)
}
