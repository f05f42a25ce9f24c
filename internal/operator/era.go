package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/format"
)

// seat is what decides the era on one primary.
type seat struct {
	primary
	node    format.Node
	history string
}

// seatOf returns the primary that has a record's slot.
func (c *Conn) seatOf(ctx context.Context, record string) (seat, error) {
	var s seat
	if cluster, ok := c.Client.(*redis.ClusterClient); !ok {
		s.primary = primary{Client: c.Client.(*redis.Client), name: c.Where}
	} else {
		client, err := cluster.MasterForKey(ctx, record)
		if err != nil {
			return s, err
		}
		s.primary = primary{client, client.Options().Addr, true}
		lines, err := client.ClusterNodes(ctx).Result()
		if err != nil {
			return s, fmt.Errorf("%s: %w", s.name, err)
		}
		for line := range strings.Lines(lines) {
			if strings.Contains(line, " myself,") {
				s.node = format.ParseNode(line)
			}
		}
	}
	replication, err := readInfo(ctx, s, "replication")
	if s.history = cmp.Or(replication["master_replid"], "unknown"); err != nil && !redis.HasErrorPrefix(err, "unknown command") {
		return s, fmt.Errorf("%s: %w", s.name, err)
	}
	return s, nil
}

// home returns where the primary keeps its eras. It is false for one that has no home.
func (s seat) home() (string, bool) {
	for home, tag := range format.HomeTags() {
		slot := format.HomeSlot(home)
		_, leaving := s.node.Leaving[slot]
		if !leaving && slices.ContainsFunc(s.node.Ranges, func(r [2]int) bool { return r[0] <= slot && slot <= r[1] }) {
			return tag, true
		}
	}
	return "", !s.clustered
}

// standing is what a cache's next read of a key would find out about its era. That read would also begin a new one if need be.
type standing struct {
	format.Moment
	cache  Cache
	keeper seat
	home   string
	record format.Era
	// ended says why no era stands, if none does.
	ended string
}

func (c *Conn) standingOf(ctx context.Context, cache Cache, owner seat) (standing, error) {
	s := standing{cache: cache, keeper: owner}
	var mark string
	var housed bool
	if s.home, housed = owner.home(); !housed {
		mark = format.GuestMark(owner.history, owner.node.Epoch)
	}
	for _, tag := range format.HomeTags() {
		if housed {
			break
		}
		var err error
		if s.keeper, err = c.seatOf(ctx, tag); err != nil {
			return s, err
		}
		s.home, housed = s.keeper.home()
	}
	values, err := s.keeper.HMGet(ctx, cache.Names.Era(cache.Name, s.home), format.EraFields...).Result()
	if err != nil {
		return s, fmt.Errorf("read the cache's era: %w", err)
	}
	now, err := owner.Time(ctx).Result()
	s.record, s.Millis = format.ParseEra(texts(values)), now.UnixMilli()
	switch {
	case s.record.Stands(s.keeper.history, s.keeper.node.Epoch):
		s.Era, s.Seq = s.record.Name+mark, s.record.Seq
	case s.record.Name == "":
		s.ended = "the cache has no era: it was cleared, or its record was evicted"
	default:
		s.ended = "it is from another server history: there has been a failover, a restart, a first replica or a move of slots"
	}
	return s, err
}

// Tag is one of an entry's tags.
type Tag struct {
	Name Text `json:"name"`
	// State is "valid", "invalidated" since the entry's load, or "unknown" if the entry's era has ended.
	// A tag whose record is gone counts as invalidated with any other of its bucket, as it does for a cache.
	State string `json:"state"`
}

func (s standing) tags(ctx context.Context, h format.Header) ([]Tag, error) {
	tags := make([]Tag, len(h.Tags))
	for i, stored := range h.Tags {
		tags[i] = Tag{Text(plainTag(stored)), "valid"}
		if h.Era != s.Era {
			tags[i].State = "unknown"
		} else if h.Seq != s.Seq {
			last, err := s.lastInvalidation(ctx, stored)
			if err != nil {
				return nil, fmt.Errorf("read a tag's record: %w", err)
			} else if last > h.Seq {
				tags[i].State = "invalidated"
			}
		}
	}
	return tags, nil
}

func (s standing) lastInvalidation(ctx context.Context, tag string) (int64, error) {
	name := s.cache.Names.Tag(s.cache.Name, s.home, tag)
	text, err := s.keeper.Get(ctx, name).Result()
	if err != nil && !errors.Is(err, redis.Nil) && !redis.HasErrorPrefix(err, "WRONGTYPE") {
		return 0, err
	} else if last, ok := format.ReadTag(text, s.record.Name); ok {
		return last, nil
	}
	text, err = s.keeper.HGet(ctx, s.cache.Names.Era(s.cache.Name, s.home), format.BucketField(name)).Result()
	if errors.Is(err, redis.Nil) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return strconv.ParseInt(text, 10, 64)
}
