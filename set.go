package larder

import (
	"context"
	"errors"
	"fmt"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
	"github.com/larder/larder/internal/store"
)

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
		texts, _ := c.encodeKeys([]K{key})
		return c.wrap(errors.Join(l.err, c.invalidateKeys(ctx, []K{key}, texts)))
	}
	switch {
	case c.opts.usesRedis():
		return c.wrap(c.setShared(ctx, key, &l))
	case c.shelf != nil:
		return c.wrap(c.setAndAnnounce(ctx, key, &l.result))
	}

	if l.tags != nil {
		c.stampTags(&l.result, c.tagLog.Seq())
	}
	if c.flights.Unused() {
		// This spares a cache that is only ever Set the table's lock.
		if c.keep(key, &l.result); !c.flights.Unused() {
			c.drop(key) // Its first flight has begun meanwhile, and must not overwrite the value.
		}
	} else {
		c.flights.Invalidate(key, func() { c.keep(key, &l.result) })
	}
	return nil
}

// setAndAnnounce is Set for LocalOnly.
func (c *Cache[K, V]) setAndAnnounce(ctx context.Context, key K, r *result[V]) error {
	// Messages of earlier writes must be heard before the copy is stored, and those of later ones after.
	// If they are slow in coming, that costs the copy and no more.
	syncCtx, cancel := context.WithTimeout(ctx, maxSyncWait)
	_ = c.shelf.Link(nil).Sync(syncCtx)
	cancel()
	r.fetched = clock.Now()
	c.stampTags(r, c.tagLog.Seq())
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
	c.begin(f, f.Began())
	c.noteWrite(key)
	err = c.shelf.Replace(ctx, &e.Ticket)
	c.drop(key)
	if err != nil {
		return err
	}

	// An invalidation that this flight is too late to hear has happened before the fill, which is then rejected.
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
