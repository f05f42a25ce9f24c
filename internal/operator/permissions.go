package operator

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/format"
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

// refusals are the errors with which a primary turns every write away, and their remedies.
var refusals = map[string]string{
	"NOREPLICAS": "Bring its replicas back, or lower min-replicas-to-write.",
	"MISCONF":    "It cannot save to disk. Mend that, or set stop-writes-on-bgsave-error to no.",
	"READONLY":   "It is not the primary. Connect to the one that is.",
}

// writes deletes a key that does not exist. A cluster redirects before it refuses, so there it tries keys until one is the server's own.
func (e exam) writes(ctx context.Context) (Finding, error) {
	key := e.names.Heartbeat("doctor-" + rand.Text())
	for _, home := range format.HomeTags() {
		err := e.Del(ctx, key+home).Err()
		for code, remedy := range refusals {
			if redis.HasErrorPrefix(err, code) {
				return Finding{Level: Problem, Detail: "it refuses leases, fills and invalidations: " + err.Error(), Remedy: remedy}, nil
			}
		}
		if !redis.HasErrorPrefix(err, "MOVED") && !redis.HasErrorPrefix(err, "ASK") {
			return Finding{Level: OK, Detail: "it takes invalidations"}, err
		}
	}
	return Finding{Level: Skipped, Detail: "it has none of the slots that doctor tries"}, nil
}
