package redisstore

import (
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

const namesPerMessage = 256

// invalidation is one call's worth of targets in one cache.
type invalidation struct {
	cache, verb string
	names       []string
}

func clearOf(cache string) invalidation { return invalidation{cache, verbClear, []string{""}} }

// target is a key, a tag, or with verbClear and no name the whole cache.
type target struct{ verb, name string }

// invalidate delivers inv now, or else returns ErrPending and delivers it later.
func (s *Store) invalidate(ctx context.Context, inv invalidation) error {
	return s.ledger.attempt(ctx, inv, func() error {
		for chunk := range slices.Chunk(inv.names, namesPerMessage) {
			if err := s.publish(ctx, invalidation{inv.cache, inv.verb, chunk}); err != nil {
				return err
			}
		}
		return nil
	})
}

// publish deletes and announces each invalidation in turn, in one round trip.
func (s *Store) publish(ctx context.Context, invs ...invalidation) error {
	cmds, bytes := make([]redis.Cmder, len(invs)), 0
	for i, inv := range invs {
		m := message{inv.verb, s.id, inv.cache, strings.Join(inv.names, " ")}.String()
		script, record, args := invalidateScript, s.entryKey, make([]any, 0, len(inv.names)+3)
		switch inv.verb {
		case verbTags:
			script, record, args = untagScript, s.tagKey, append(args, s.eraKey(inv.cache))
		case verbClear:
			record = func(cache, _ string) string { return s.eraKey(cache) }
		}
		for _, name := range inv.names {
			args = append(args, record(inv.cache, name))
		}
		cmds[i] = script.call(len(args), append(args, s.channel, m)...)
		bytes += 2 * len(m)
	}
	b := s.batcher.send(nil, bytes, cmds...)
	for _, cmd := range cmds {
		if err := b.result(ctx, cmd); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) ping(ctx context.Context) error {
	cmd := redis.NewCmd(ctx, "ping")
	return s.batcher.send(nil, 0, cmd).result(ctx, cmd)
}
