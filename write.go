package larder

import (
	"context"
	"errors"
	"fmt"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
	"github.com/larder/larder/internal/store"
)

// Invalidate removes the keys from every process and from Redis. Call it after the write has committed.
//
// Once it has returned, no read of this Cache gives a value loaded before the call. If it returned
// nil, the same holds for every process after MaxLag at most, and usually after one message.
// If Redis did not answer, or ctx ended first, it returns [ErrPending] and is retried until it lands.
// If one value is built from another, invalidate the part first, or both in one call of up to 256 keys.
// A bad key is reported, and does not hold up the others.
func (c *Cache[K, V]) Invalidate(ctx context.Context, keys ...K) error {
	if c.closed() {
		return c.wrap(ErrClosed)
	}
	var badKey, err error
	var texts []string
	for _, key := range keys {
		if c.shelf == nil {
			err = c.keys.Check(key)
		} else {
			var text string
			if text, err = c.keys.Encode(key); err == nil {
				texts = append(texts, text)
			}
		}
		if badKey == nil {
			badKey = err
		}
	}
	if err = nil; len(texts) > 0 {
		err = c.shelf.Invalidate(ctx, texts)
	}
	// Copies go after Redis has answered: until then a read could fetch the old value from it again.
	if len(keys) == 1 {
		c.drop(keys[0])
	} else {
		c.flights.InvalidateTogether(keys, c.forget)
	}
	return c.wrap(errors.Join(badKey, err))
}

// Set stores a value that has no other source, and invalidates the previous one as [Cache.Invalidate] does.
// The previous value is gone even if Set fails. After [ErrPending] the new one is not stored.
//
// A cache with a loader refuses Set, because racing writers could leave the wrong value: there, invalidate.
func (c *Cache[K, V]) Set(ctx context.Context, key K, v V) error {
	switch {
	case c.opts.hasLoader():
		return c.wrap(errors.New("Set is refused in a cache with a loader; write to the source, then call Invalidate"))
	case c.closed():
		return c.wrap(ErrClosed)
	}
	if err := c.keys.Check(key); err != nil {
		return c.wrap(err)
	}
	var l loaded[V]
	if c.prepare(&l, key, v, 0); l.err != nil || l.expires == 0 {
		return errors.Join(c.wrap(l.err), c.Invalidate(ctx, key))
	}
	switch {
	case c.opts.usesRedis():
		return c.wrap(c.setShared(ctx, key, &l))
	case c.shelf != nil:
		return c.wrap(c.setAndAnnounce(ctx, key, &l.result))
	case c.flights.Unused():
		// This spares a cache that is only ever Set the table's lock.
		if c.keep(key, &l.result); !c.flights.Unused() {
			c.drop(key) // Its first flight has begun meanwhile, and must not overwrite the value.
		}
	default:
		c.flights.Invalidate(key, func() { c.keep(key, &l.result) })
	}
	return nil
}

// setAndAnnounce is Set for LocalOnly.
func (c *Cache[K, V]) setAndAnnounce(ctx context.Context, key K, r *result[V]) error {
	// Messages of earlier writes must be heard before the copy is stored, and those of later ones after.
	// If they are slow in coming, that costs the copy and no more.
	syncCtx, cancel := context.WithTimeout(ctx, maxSyncWait)
	_ = c.shelf.Link().Sync(syncCtx)
	cancel()
	r.fetched = clock.Now()
	c.flights.Invalidate(key, func() { c.keep(key, r) })
	text, err := c.keys.Encode(key)
	if err == nil {
		err = c.shelf.Invalidate(ctx, []string{text})
	}
	if err != nil {
		c.drop(key)
	}
	return err
}

// setShared is Set as a flight: delete, announce and lease in one step, and then a fenced fill.
// A plain write would be unsafe to resend, since it could land after a later Set.
func (c *Cache[K, V]) setShared(ctx context.Context, key K, l *loaded[V]) error {
	f, err := c.newFlight(&reader[V]{ctx: ctx, kind: flight.Set, began: clock.Now()}, key, flight.Set)
	if err != nil {
		return err
	}
	e := f.Task.errand
	err = c.shelf.Replace(ctx, &e.Ticket)
	c.drop(key)
	if err != nil {
		return err
	}

	// An invalidation that this flight is too late to hear has deleted the lease, so the fill is rejected.
	if _, role := c.flights.Start(f, 0, func() bool { return false }); role == flight.None {
		return ErrClosed
	}
	f.Task.result, e.Entry = l.result, l.entry()
	go c.fill([]*flightOf[K, V]{f})
	if err := f.Wait(ctx); err != nil {
		return fmt.Errorf("the old value is gone, but the new one may not be stored: %w", err)
	}
	if e.State == store.Failed {
		return fmt.Errorf("the old value is gone, but the new one was not stored: %w", e.Err)
	}
	return nil
}
