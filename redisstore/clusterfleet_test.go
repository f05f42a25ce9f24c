package redisstore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/netfault"
	"github.com/larder/larder/internal/redisproc"
	"github.com/larder/larder/internal/testserver"
)

// clusterFleet is a fleet on three primaries. Nodes fail over only when a test says so.
type clusterFleet struct {
	*fleet
	*redisproc.Cluster
	shards []*redisproc.Server
}

func newClusterFleet(t *testing.T, replicas int) *clusterFleet {
	t.Parallel()
	user := slices.Concat([]string{"--user", "app", "on", ">secret", "resetchannels"}, leastPrivileges(Tracking),
		strings.Fields("+asking +readonly +command +cluster|myid +cluster|nodes +cluster|info +cluster|slots +cluster|shards"))
	f := &clusterFleet{
		fleet:   &fleet{t: t, rows: map[string]string{}, storeOptions: Options{MaxLag: time.Hour, Timeout: patience, Logger: quiet}},
		Cluster: testserver.Cluster(t, 3, replicas, append(user, "--cluster-node-timeout", "60000")...),
	}
	var err error
	f.shards, err = f.Primaries()
	check(t, err)
	return f
}

// clusterProcess reaches the cluster over a network of its own, with the least privileges and a client that would read from replicas.
type clusterProcess struct {
	*process
	net *netfault.Network
}

func (f *clusterFleet) join(changes ...func(*options)) clusterProcess {
	f.t.Helper()
	p := clusterProcess{&process{t: f.t}, netfault.New()}
	p.wire = &wire{t: f.t, requests: map[*gate]matcher{}, replies: map[*gate]matcher{}}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: f.Addrs(), Dialer: p.net.Dial, RouteRandomly: true, Username: "app", Password: "secret"})
	client.OnNewNode(func(node *redis.Client) { node.AddHook(p.wire) })
	f.t.Cleanup(func() { _ = client.Close() })
	var err error
	p.store, err = New(client, f.storeOptions)
	check(f.t, err)
	f.t.Cleanup(func() { _ = p.store.Close() })
	p.awaitShards()
	opts := options{Name: "c", Load: f.load}
	for _, change := range changes {
		change(&opts)
	}
	p.Cache = open(f.t, p.store, opts)
	return p
}

func (p clusterProcess) awaitShards() {
	p.t.Helper()
	if p.store.opts.Mode != TTLOnly {
		p.awaitLink()
	}
	eventually(p.t, "every slot", func() bool { return p.store.blocked() == nil })
}

func slotOfKey(key string) int { return format.SlotOf("larder:c:" + key) }

// keyOn returns a new key of the shard, with the value v0.
func (f *clusterFleet) keyOn(shard *redisproc.Server) string {
	for {
		key := fmt.Sprint("k", len(f.rows))
		f.write(key, "v0")
		owner, err := f.Owner(slotOfKey(key))
		if check(f.t, err); owner == shard {
			return key
		}
	}
}

func tagAll(o *options) { o.Tags = func(string, string) []string { return []string{"all"} } }

// clusterInvalidations are the ways to invalidate a key of a cache with tagAll.
var clusterInvalidations = map[string]func(context.Context, *process, string) error{
	"key":   func(ctx context.Context, p *process, key string) error { return p.Invalidate(ctx, key) },
	"keys":  func(ctx context.Context, p *process, key string) error { return p.Invalidate(ctx, "x", "y", key, "z") },
	"tag":   func(ctx context.Context, p *process, _ string) error { return p.InvalidateTags(ctx, "all") },
	"clear": func(ctx context.Context, p *process, _ string) error { return p.Clear(ctx) },
}

// wantEachInvalidation changes the key in each way in turn, and checks that the readers follow with one load.
func (f *clusterFleet) wantEachInvalidation(key string, writer clusterProcess, readers ...clusterProcess) {
	f.t.Helper()
	for name, invalidate := range clusterInvalidations {
		value := name + writer.store.newToken()
		f.write(key, value)
		check(f.t, invalidate(f.t.Context(), writer.process, key))
		writer.awaitDebtsPaid()
		loads := f.loadCount()
		for _, p := range append(readers, writer) {
			p.awaitLink()
			p.wantGet(key, value)
		}
		f.wantLoads(loads + 1)
	}
}
