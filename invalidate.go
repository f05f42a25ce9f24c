package larder

import (
	"context"
	"errors"
	"slices"

	"github.com/larder/larder/internal/deferred"
	"github.com/larder/larder/internal/keys"
)

// Invalidate removes the keys from every process and from Redis. Call it after the write has committed, or under [Defer].
//
// Once it has returned, no read of this Cache gives a value loaded before the call. If it returned
// nil, the same holds for every process after MaxLag at most, and usually after one message.
// If Redis did not answer, or ctx ended first, it returns [ErrPending] and is retried until it lands.
// If one value is built from another, invalidate the part first, or both in one call of up to 256 keys.
// A bad key is reported, and does not hold up the others.
func (c *Cache[K, V]) Invalidate(ctx context.Context, keys ...K) error {
	texts, badKey := c.encodeKeys(keys)
	held := slices.Clone(keys)
	return c.invalidate(ctx, badKey, func(ctx context.Context) error { return c.invalidateKeys(ctx, held, texts) })
}

func (c *Cache[K, V]) encodeKeys(all []K) ([]string, error) {
	if c.shelf != nil {
		return keys.EncodeAll(all, c.keys.Encode)
	}
	for _, key := range all {
		if err := c.keys.Check(key); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (c *Cache[K, V]) invalidateKeys(ctx context.Context, keys []K, texts []string) (err error) {
	if len(texts) > 0 {
		for _, key := range keys {
			c.noteWrite(key) // A load may begin as soon as Redis has the delete.
		}
		err = c.shelf.Invalidate(ctx, texts)
	}
	// Copies go after Redis has answered: until then a read could fetch the old value from it again.
	c.drop(keys...)
	return err
}

// InvalidateTags is [Cache.Invalidate] for every value that [Options.Tags] gave one of the tags, loads under way included.
// Its cost does not depend on how many there are. It also voids every cached absence, and in a process
// whose Options have no Tags, every value.
func (c *Cache[K, V]) InvalidateTags(ctx context.Context, tags ...string) error {
	texts, badTag := keys.EncodeAll(tags, keys.EncodeTag)
	return c.invalidate(ctx, badTag, func(ctx context.Context) (err error) {
		if len(texts) == 0 {
			return nil
		}
		if c.shelf != nil {
			err = c.shelf.InvalidateTags(ctx, texts)
		}
		c.dropTags(texts)
		return err
	})
}

// Clear is [Cache.Invalidate] for every key. Its cost does not depend on how many there are:
// entries in Redis become void at once, and are removed as they expire or are replaced.
func (c *Cache[K, V]) Clear(ctx context.Context) error {
	return c.invalidate(ctx, nil, func(ctx context.Context) (err error) {
		if c.shelf != nil {
			err = c.shelf.Clear(ctx)
		}
		c.dropAll()
		return err
	})
}

// invalidate runs do, now or when ctx's Defer sends. What was deferred still reaches the fleet if the cache closes meanwhile.
func (c *Cache[K, V]) invalidate(ctx context.Context, badInput error, do func(context.Context) error) error {
	if c.closed() {
		return c.wrap(ErrClosed)
	}
	err := deferred.Run(ctx, func(ctx context.Context) error { return c.wrap(do(ctx)) })
	if badInput != nil {
		return errors.Join(c.wrap(badInput), err)
	}
	return err
}

// Defer is for code that invalidates before its transaction commits, when another process could still reload the old row.
// Invalidations under the returned context, through any Cache or Store, are collected until send is called.
//
// Call send once the commit has been attempted, even if it failed: it may have gone through. After a rollback
// send may be left out. It does not depend on ctx being alive, and reports as Invalidate does. Invalidations made after it
// go at once, and those of a nested Defer pass to the outer one. Until then, reads still give the old values.
// If the process dies before send, they are lost; package outbox closes that gap.
func Defer(ctx context.Context) (_ context.Context, send func() error) {
	return deferred.Collect(ctx, ErrPending)
}
