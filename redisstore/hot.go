package redisstore

import (
	"context"
	"math/rand/v2"
	"strings"

	"github.com/redis/go-redis/v9"
)

const (
	// hotLists is how many processes' lists are kept. Each write replaces one at random, so old ones fade.
	hotLists        = 8
	maxHotListBytes = 512 << 10
)

func (s *shelf) hotKey() string { return s.store.names().Hot(s.spec.Name) }

func (s *shelf) hotRoute() route { return route{seat: s.store.seatOf(s.hotKey())} }

func (s *shelf) ShareHotKeys(keys []string) error {
	var list strings.Builder
	for _, key := range keys {
		if list.Len()+len(key) >= maxHotListBytes {
			break
		}
		list.WriteString(key + " ")
	}
	cmd := shareScript.call(1, s.hotKey(), rand.N(hotLists), list.String(), s.eraLife)
	return s.hotRoute().send(nil, list.Len(), cmd).result(context.Background(), cmd)
}

func (s *shelf) HotKeys(ctx context.Context, limit int) ([]string, error) {
	cmd := redis.NewStringSliceCmd(ctx, "hvals", s.hotKey())
	if err := s.hotRoute().send(nil, hotLists*maxHotListBytes, cmd).result(ctx, cmd); err != nil {
		return nil, err
	}
	// The lists take turns, so that the head of each comes before the tail of any.
	var keys []string
	seen := map[string]bool{}
	for lists, more := cmd.Val(), true; more && len(keys) < limit; {
		more = false
		for i, list := range lists {
			key, rest, found := strings.Cut(list, " ")
			if lists[i], more = rest, more || found; found && !seen[key] {
				seen[key], keys = true, append(keys, key)
			}
		}
	}
	return keys[:min(len(keys), limit)], nil
}
