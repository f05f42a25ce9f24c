package operator

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// probes returns one of each command that a cache needs, as docs/redis.md lists them. None has any effect:
// the key does not exist, and a write that would create it has an argument that Redis rejects after it has checked permissions.
func (e exam) probes() [][]any {
	key := e.names.Heartbeat("doctor-" + rand.Text())
	all := [][]any{
		{"publish", key, ""}, {"eval", "return 1", 1, key}, {"evalsha", strings.Repeat("0", 40), 1, key}, {"time"}, {"info", "replication"},
		{"del", key}, {"exists", key}, {"pttl", key}, {"pexpire", key, 1}, {"get", key}, {"set", key, "", "xx"},
		{"hget", key, "f"}, {"hmget", key, "f"}, {"hset", key, "f", "v", "unpaired"}, {"hdel", key, "f"},
		{"hlen", key}, {"hkeys", key}, {"hvals", key}, {"hincrby", key, "f", "no number"},
	}
	if e.clustered {
		// Redis checks permissions before it redirects, so the key's slot does not matter.
		all = append(all, []any{"readonly"}, []any{"command", "count"}, []any{"asking"},
			[]any{"cluster", "myid"}, []any{"cluster", "nodes"}, []any{"cluster", "info"}, []any{"cluster", "slots"})
	}
	return all
}

func (e exam) permissions(ctx context.Context) (Finding, error) {
	var grants, absent []string
	note := func(command string, err error) {
		switch {
		case !forbidden(err):
		case !redis.HasErrorPrefix(err, "NOPERM"):
			absent = append(absent, command)
		case strings.Contains(err.Error(), "to run the"):
			grants = append(grants, "+"+command)
		case command == "publish" || command == "subscribe":
			grants = append(grants, "&"+e.names.All())
		default:
			grants = append(grants, "~"+e.names.All())
		}
	}
	for _, args := range e.probes() {
		command := args[0].(string)
		if command == "cluster" {
			command += "|" + args[1].(string)
		}
		err := e.Do(ctx, args...).Err()
		if err != nil && !replied(err) {
			return Finding{}, err
		}
		note(command, err)
	}
	channel, err := e.channel(ctx, e.names)
	if err == nil {
		sub := e.Subscribe(ctx, channel)
		_, err = sub.ReceiveTimeout(ctx, e.timeout)
		note("subscribe", err)
		_ = sub.Close()
	}

	slices.Sort(grants)
	missing := strings.Join(slices.Compact(grants), " ")
	switch {
	case len(absent) > 0:
		return Finding{Level: Problem, Detail: "the server has no " + strings.Join(absent, ", "),
			Remedy: "Undo any rename-command. Behind a proxy that lacks only SUBSCRIBE, use Mode TTLOnly."}, nil
	case missing != "":
		return Finding{Level: Problem, Detail: "this user lacks " + missing,
			Remedy: fmt.Sprintf("If the service logs in as this user: ACL SETUSER %s %s", cmp.Or(e.Options().Username, "default"), missing)}, nil
	}
	return Finding{Level: OK, Detail: "this user may run all that a cache needs"}, err
}
