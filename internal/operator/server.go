package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/format"
)

// primary is a server that holds keys. Behind Sentinel it is whichever server is the primary.
type primary struct {
	*redis.Client
	name      string
	clustered bool
}

func (c *Conn) primaries(ctx context.Context) ([]primary, error) {
	cluster, ok := c.Client.(*redis.ClusterClient)
	if !ok {
		return []primary{{Client: c.Client.(*redis.Client), name: c.Where}}, nil
	}
	var mu sync.Mutex // guards all
	var all []primary
	err := cluster.ForEachMaster(ctx, func(_ context.Context, client *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		all = append(all, primary{client, client.Options().Addr, true})
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the cluster's primaries: %w", err)
	} else if len(all) == 0 {
		return nil, errors.New("no node of the cluster has any slots")
	}
	slices.SortFunc(all, func(a, b primary) int { return cmp.Compare(a.name, b.name) })
	return all, nil
}

// channel names where the primary announces its invalidations.
func (p primary) channel(ctx context.Context, names format.Names) (string, error) {
	if !p.clustered {
		return names.Events(p.Options().DB), nil
	}
	id, err := p.Do(ctx, "cluster", "myid").Text()
	return names.NodeEvents(id), err
}

// homes lists everywhere that a cache's era and tags may be.
func (c *Conn) homes() []string {
	if _, clustered := c.Client.(*redis.ClusterClient); clustered {
		tags := format.HomeTags()
		return tags[:]
	}
	return []string{""}
}

// inAnyHome reports whether a record exists, with one command for each home since they are in different slots.
func (c *Conn) inAnyHome(ctx context.Context, name func(home string) string) (bool, error) {
	cmds, err := c.Client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, home := range c.homes() {
			pipe.Exists(ctx, name(home))
		}
		return nil
	})
	if slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.(*redis.IntCmd).Val() > 0 }) {
		return true, nil
	}
	return false, err
}

// info is a section of INFO.
type info map[string]string

func readInfo(ctx context.Context, client redis.Cmdable, section string) (info, error) {
	text, err := client.Info(ctx, section).Result()
	return parseInfo(text), err
}

func parseInfo(text string) info {
	fields := info{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields
}

func (i info) number(name string) uint64 {
	n, _ := strconv.ParseUint(i[name], 10, 64)
	return n
}

// texts has an empty string for each element that is not one.
func texts(reply []any) []string {
	all := make([]string, len(reply))
	for i, element := range reply {
		all[i], _ = element.(string)
	}
	return all
}

// replied reports whether err is Redis's own reply.
func replied(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// forbidden reports whether the user may not run a command, or the server has none of that name.
func forbidden(err error) bool {
	return err != nil && (redis.HasErrorPrefix(err, "NOPERM") || redis.HasErrorPrefix(err, "unknown command"))
}
