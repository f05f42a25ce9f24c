package redisstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/larder/larder/internal/deferred"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/keys"
)

// Invalidate is [larder.Cache.Invalidate] for a writer that has no such cache, and need not know its value type.
// A key has the cache's key type or one with the same parts, or is a []string of those parts as text.
func (s *Store) Invalidate(ctx context.Context, cache string, key ...any) error {
	texts, bad := keys.EncodeAll(key, keys.EncodeAny)
	return s.invalidateByName(ctx, invalidation{cache, format.VerbDrop, texts}, bad)
}

// InvalidateTags is [larder.Cache.InvalidateTags] by the cache's name.
func (s *Store) InvalidateTags(ctx context.Context, cache string, tags ...string) error {
	texts, bad := keys.EncodeAll(tags, keys.EncodeTag)
	return s.invalidateByName(ctx, invalidation{cache, format.VerbTags, texts}, bad)
}

// Clear is [larder.Cache.Clear] by the cache's name.
func (s *Store) Clear(ctx context.Context, cache string) error {
	return s.invalidateByName(ctx, clearOf(cache), nil)
}

func (s *Store) invalidateByName(ctx context.Context, inv invalidation, badInput error) error {
	if err := keys.CheckName(inv.cache); err != nil {
		return fmt.Errorf("redisstore: cache name %.220q %w", inv.cache, err)
	}
	wrap := func(err error) error {
		if err == nil {
			return nil
		}
		return fmt.Errorf("redisstore: cache %q: %w", inv.cache, err)
	}
	if len(inv.names) == 0 {
		return wrap(badInput)
	}
	return errors.Join(wrap(badInput), deferred.Run(ctx, func(ctx context.Context) error {
		// This process may have the cache too. It does not hear a single key's message, so with ReplicaLag it must be told in time.
		if inv.verb == format.VerbDrop && len(inv.names) == 1 {
			s.apply(inv)
		}
		err := s.invalidate(ctx, inv)
		s.apply(inv)
		return wrap(err)
	}))
}
