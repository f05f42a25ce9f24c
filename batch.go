package larder

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// BatchError says which keys of a batch failed. [errors.Is] looks at the errors of all of them.
// [Options.LoadMany] may return one of its own, unwrapped, along with the values that it did get.
type BatchError[K comparable] struct {
	Failed map[K]error
	// fromCache marks one that GetMany made. A loader that passes it on says nothing of its other keys.
	fromCache bool
}

// Error names the first few keys.
func (e *BatchError[K]) Error() string {
	const shown = 3
	var parts []string
	for key, err := range e.Failed {
		if len(parts) == shown {
			parts = append(parts, "and more")
			break
		}
		parts = append(parts, fmt.Sprintf("key %.100q: %v", fmt.Sprint(key), err))
	}
	return fmt.Sprintf("%d of a batch's keys failed: %s", len(e.Failed), strings.Join(parts, "; "))
}

// Unwrap returns the errors of the keys, in no order.
func (e *BatchError[K]) Unwrap() []error { return slices.Collect(maps.Values(e.Failed)) }

// GetMany is [Cache.Get] for several keys. Its local misses share one round trip to Redis,
// and with [Options.LoadMany] those that this process is to load share calls of the loader.
//
// Keys that do not exist are left out. If some fail, the rest are still returned, with a [*BatchError].
func (c *Cache[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	scratch, _ := c.lookups.Get().(*[]lookup[K, V])
	if scratch == nil {
		scratch = new([]lookup[K, V])
	}
	lookups := slices.Grow((*scratch)[:0], len(keys))[:len(keys)]
	defer func() {
		clear(lookups)
		*scratch = lookups
		c.lookups.Put(scratch)
	}()

	// Misses go to the front and hits to the back. A key that is given twice joins its own flight.
	misses, fast := 0, ordinary(ctx)
	for i, key := range keys {
		if fast {
			if e := c.copies.Hit(key); e != nil {
				hit := &lookups[len(keys)-1-(i-misses)]
				hit.key, hit.value = key, e.Item.value
				continue
			}
		}
		lookups[misses].key = key
		misses++
	}
	if misses > 0 {
		c.read(ctx, lookups[:misses], c.defaultKind(), nil)
	}

	values, failed := make(map[K]V, len(keys)), map[K]error(nil)
	for i := range lookups {
		l := &lookups[i]
		switch v, err := c.handOut(l.value, l.err); {
		case err == nil:
			values[l.key] = v
		case !isAbsence(err):
			if failed == nil {
				failed = map[K]error{}
			}
			failed[l.key] = err
		}
	}
	if len(failed) > 0 {
		return values, &BatchError[K]{Failed: failed, fromCache: true}
	}
	return values, nil
}
