package redisstore

import (
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/format"
)

const namesPerMessage = 256

// invalidation is one call's worth of targets in one cache.
type invalidation struct {
	cache, verb string
	names       []string
}

func clearOf(cache string) invalidation { return invalidation{cache, format.VerbClear, []string{""}} }

// target is a key, a tag, or with format.VerbClear and no name the whole cache.
type target struct{ verb, name string }

// invalidate delivers inv now, or else returns ErrPending and delivers it later.
func (s *Store) invalidate(ctx context.Context, inv invalidation) error {
	return s.ledger.attempt(ctx, inv, true, func() shortfall {
		if s.cluster != nil {
			return s.cluster.publish(ctx, inv, allHomes)
		}
		for chunk := range slices.Chunk(inv.names, namesPerMessage) {
			if err := s.publish(ctx, invalidation{inv.cache, inv.verb, chunk}); err != nil {
				return missedAll(err)
			}
		}
		return shortfall{}
	})
}

func (c *cluster) publish(ctx context.Context, inv invalidation, homes homeSet) shortfall {
	short := shortfall{keys: map[string]bool{}}
	for chunk := range slices.Chunk(inv.names, namesPerMessage) {
		for range maxRounds {
			// After a failure the retry sends all of it again.
			if slow := c.spread(ctx, invalidation{inv.cache, inv.verb, chunk}, homes, &short); !slow || short.cause != nil {
				break
			}
		}
	}
	return short
}

// publish deletes and announces each invalidation in turn. Outside a cluster that takes one round trip.
func (s *Store) publish(ctx context.Context, invs ...invalidation) error {
	cmds, bytes := make([]redis.Cmder, 0, len(invs)), 0
	for _, inv := range invs {
		if s.cluster != nil {
			if err := s.cluster.publish(ctx, inv, allHomes).cause; err != nil {
				return err
			}
			continue
		}
		m := format.Message{Verb: inv.verb, Origin: s.origin, Cache: inv.cache, Body: strings.Join(inv.names, " ")}.String()
		bytes += 2 * len(m)
		switch inv.verb {
		case format.VerbTags:
			cmds = append(cmds, s.untagCommand(inv, "", m))
		case format.VerbClear:
			cmds = append(cmds, invalidateScript.call(1, s.names().Era(inv.cache, ""), s.channel, m))
		default:
			cmds = s.appendDrop(cmds, inv, m)
		}
	}
	if len(cmds) == 0 {
		return nil
	}
	// A primary that has been demoted may still take writes.
	role := era{seat: s.only}
	p := s.only.node.send(&role, bytes, cmds...)
	for _, cmd := range cmds {
		if err := p.result(ctx, cmd); err != nil {
			return err
		}
	}
	return p.eraOf(role).err
}

func (s *Store) appendDrop(cmds []redis.Cmder, inv invalidation, m string) []redis.Cmder {
	args := make([]any, 0, len(inv.names)+2)
	for _, name := range inv.names {
		args = append(args, s.names().Entry(inv.cache, name))
	}
	cmds = append(cmds, invalidateScript.call(len(args), append(args, s.channel, m)...))
	if s.opts.Mode == TTLOnly {
		// A proxy that shards sends a script wherever its first key is.
		for _, key := range args[1:] {
			cmds = append(cmds, redis.NewCmd(context.Background(), "del", key))
		}
	}
	return cmds
}

// untagCommand invalidates tags in one home, and announces m unless it is empty.
func (s *Store) untagCommand(inv invalidation, home, m string) *redis.Cmd {
	args := append(make([]any, 0, len(inv.names)+3), s.names().Era(inv.cache, home))
	for _, name := range inv.names {
		args = append(args, s.names().Tag(inv.cache, home, name))
	}
	return untagScript.call(len(args), append(args, s.channel, m)...)
}
