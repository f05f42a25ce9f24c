package operator

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/format"
)

const (
	trips = 5
	// slowTrip is a quarter of redisstore's default Timeout, which must cover a miss's three round trips.
	slowTrip = 50 * time.Millisecond
)

// Level says how much a finding matters.
type Level string

// The levels of finding.
const (
	OK      Level = "ok"
	Skipped Level = "skipped" // the user may not run the check
	Warning Level = "warning"
	Problem Level = "problem" // caches fail, or go without Redis
)

// Finding is the result of one check of one server.
type Finding struct {
	Server string `json:"server"`
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

// Limits bound doctor's search for oversize entries.
type Limits struct {
	// Sample is about how many keys to scan on each primary.
	Sample   int
	Oversize uint64
}

// exam is the checking of one primary.
type exam struct {
	primary
	Limits
	names   format.Names
	timeout time.Duration
}

// Doctor checks every primary, one at a time. It changes no key, and publishes only on a channel of its own.
func (t *Target) Doctor(ctx context.Context, names format.Names, limits Limits) []Finding {
	unreachable := func(err error) []Finding {
		return []Finding{{strings.Join(t.url.Addrs, ", "), "reachability", Problem, err.Error(), "Mend that, and run doctor again from where the service runs."}}
	}
	c, err := t.Connect(ctx)
	if err != nil {
		return unreachable(err)
	}
	defer c.Close()
	primaries, err := c.primaries(ctx)
	if err != nil {
		return unreachable(err)
	}
	var all []Finding
	for _, p := range primaries {
		all = append(all, exam{p, limits, names, c.timeout}.run(ctx)...)
	}
	return all
}

func (e exam) run(ctx context.Context) (all []Finding) {
	for _, check := range []struct {
		name, needs string
		run         func(context.Context) (Finding, error)
	}{
		{"reachability", "+time", e.reachability},
		{"listeners", "+pubsub|numsub", e.listeners}, // before doctor subscribes itself
		{"permissions", "", e.permissions},
		{"writes", "+del ~" + e.names.All(), e.writes},
		{"cluster", "+cluster|info +config|get", e.cluster},
		{"publish", "+publish +subscribe &" + e.names.All(), e.publish},
		{"memory", "+info", e.memory},
		{"entries", "+scan +memory|usage", e.entries},
	} {
		if check.name == "cluster" && !e.clustered {
			continue
		}
		f, err := check.run(ctx)
		if forbidden(err) {
			f = Finding{Level: Skipped, Detail: err.Error(), Remedy: "Run doctor as a user with " + check.needs + "."}
		} else if err != nil {
			f = Finding{Level: Problem, Detail: err.Error(), Remedy: "Check the server's log, and the network between it and this host."}
		}
		f.Server, f.Check = e.name, check.name
		if all = append(all, f); err != nil && !replied(err) {
			break // Each further check would only wait for its timeout.
		}
	}
	return all
}

// timeTrips runs trip once to warm up, and then judges the median of several.
func timeTrips(what string, trip func() error) (Finding, error) {
	var took []time.Duration
	for range 1 + trips {
		began := time.Now()
		if err := trip(); err != nil {
			return Finding{}, err
		}
		took = append(took, time.Since(began).Round(time.Microsecond))
	}
	took = slices.Sorted(slices.Values(took[1:]))
	f := Finding{Level: OK, Detail: fmt.Sprintf("%s in %v (median of %d; slowest %v)", what, took[trips/2], trips, took[trips-1])}
	if took[trips/2] > slowTrip {
		f.Level, f.Remedy = Warning, "If the service is as far away as this host, raise redisstore.Options.Timeout. Otherwise look at SLOWLOG GET."
	}
	return f, nil
}

func (e exam) reachability(ctx context.Context) (Finding, error) {
	return timeTrips("answers", func() error { return e.Time(ctx).Err() })
}

func (e exam) publish(ctx context.Context) (Finding, error) {
	channel := e.names.Heartbeat("doctor-" + rand.Text())
	sub := e.Subscribe(ctx, channel)
	defer sub.Close()
	if _, err := sub.ReceiveTimeout(ctx, e.timeout); err != nil {
		return Finding{}, err
	}
	return timeTrips("a message returns", func() error {
		if err := e.Publish(ctx, channel, "doctor").Err(); err != nil {
			return err
		}
		_, err := sub.ReceiveTimeout(ctx, e.timeout)
		return err
	})
}

func (e exam) listeners(ctx context.Context) (Finding, error) {
	channel, err := e.channel(ctx, e.names)
	if err != nil {
		return Finding{}, err
	}
	counts, err := e.PubSubNumSub(ctx, channel).Result()
	f := Finding{Level: OK, Detail: fmt.Sprintf("%d subscribed to %s", counts[channel], channel)}
	if counts[channel] == 0 {
		f.Level, f.Remedy = Warning, "Unless the service is stopped or in Mode TTLOnly, it uses another server, database or prefix than these."
	}
	return f, err
}

func (e exam) cluster(ctx context.Context) (Finding, error) {
	text, err := e.ClusterInfo(ctx).Result()
	if state := parseInfo(text)["cluster_state"]; err != nil || state != "ok" {
		return Finding{Level: Problem, Detail: "the cluster's state is " + state, Remedy: "Run redis-cli --cluster check, and give every slot a working primary."}, err
	}
	const setting = "cluster-require-full-coverage"
	config, err := e.ConfigGet(ctx, setting).Result()
	if config[setting] == "yes" {
		return Finding{Level: Warning, Detail: "the loss of one shard would stop them all", Remedy: "Set " + setting + " to no."}, nil
	}
	return Finding{Level: OK, Detail: "it serves keys, and would outlast the loss of another shard"}, err
}

func (e exam) memory(ctx context.Context) (Finding, error) {
	memory, err := readInfo(ctx, e, "memory")
	if err != nil {
		return Finding{}, err
	}
	stats, err := readInfo(ctx, e, "stats")
	used, limit, policy := memory.number("used_memory"), memory.number("maxmemory"), memory["maxmemory_policy"]
	of := "with no limit"
	if limit > 0 {
		of = "of " + humanize.IBytes(limit)
	}
	f := Finding{Level: Warning, Detail: fmt.Sprintf("%s used %s, policy %s, %d keys evicted", humanize.IBytes(used), of, policy, stats.number("evicted_keys"))}
	const advice = "maxmemory-policy to allkeys-lru, or to volatile-lru if the server holds other data that must stay."
	switch {
	case limit == 0:
		f.Remedy = "It can grow until the host runs out. Set maxmemory, and " + advice
	case policy == "noeviction" && used >= limit/10*9:
		f.Level, f.Remedy = Problem, "It is full or nearly so, and then refuses leases and fills. Raise maxmemory, and set "+advice
	case policy == "noeviction":
		f.Remedy = "Once full it will refuse leases and fills. Set " + advice
	case strings.HasSuffix(policy, "-random") || policy == "volatile-ttl":
		f.Remedy = "This policy evicts records that are in use: leases, or a cache's era and with it every entry. Set " + advice
	default:
		f.Level = OK
	}
	return f, err
}

// entries asks Redis for the size of each sampled key, and so never fetches a value.
func (e exam) entries(ctx context.Context) (Finding, error) {
	sizes, caches := map[string]uint64{}, map[string]bool{}
	seen := 0
	whole, err := e.scan(ctx, e.names.All(), e.Sample, func(page []string) error {
		pipe, cmds := e.Pipeline(), map[string]*redis.IntCmd{}
		for _, name := range page {
			if r, ok := format.ParseName(name); ok && r.Kind == "" {
				caches[r.Cache], cmds[name] = true, pipe.MemoryUsage(ctx, name, 16)
			}
		}
		_, _ = pipe.Exec(ctx) // Each command has its own error.
		for name, cmd := range cmds {
			switch size, err := cmd.Uint64(); {
			case errors.Is(err, redis.Nil) || redis.HasErrorPrefix(err, "ASK") || redis.HasErrorPrefix(err, "MOVED"): // gone since the scan
			case err != nil:
				return err
			default:
				if seen++; size > e.Oversize {
					sizes[name] = size
				}
			}
		}
		return nil
	})
	f := Finding{Level: OK, Detail: fmt.Sprintf("%d of %d are over %s", len(sizes), seen, humanize.IBytes(e.Oversize))}
	if !whole {
		f.Detail += ", in a sample"
	}
	if seen > 0 {
		f.Detail += " (caches: " + list(caches) + ")"
	}
	largest := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	for _, name := range largest[:min(len(largest), 5)] {
		f.Level, f.Remedy = Warning, "Each read of one holds up the others. Cache smaller parts, or keep such values out of Redis with Options.MaxValueBytes."
		f.Detail += fmt.Sprintf("; %s takes %s", ShellKey(name), humanize.IBytes(sizes[name]))
	}
	return f, err
}
