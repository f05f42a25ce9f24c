package redisstore

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
)

var modes = map[string]Mode{"PubSub": PubSub, "Tracking": Tracking, "TTLOnly": TTLOnly}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("error = %v, want %q in it", err, text)
	}
}

func (f *fleet) wantRefusal(client redis.UniversalClient, text string) {
	f.t.Helper()
	s, err := New(client, f.storeOptions)
	if err == nil {
		_ = s.Close()
	}
	wantText(f.t, err, text)
}

// exercise shows that two processes share their loads and each kind of invalidation.
func (f *fleet) exercise(a, b *process) {
	t := f.t
	t.Helper()
	for i, invalidate := range []func(){
		func() { a.invalidate("k") },
		func() { a.invalidate("k") },
		func() { a.invalidateTags("t") },
		func() { check(t, a.Clear(t.Context())) },
	} {
		value, loads := fmt.Sprint("v", i, "@t"), f.loadCount()
		f.write("k", value)
		invalidate()
		for _, p := range []*process{a, b} {
			if p.store.opts.Mode == TTLOnly {
				p.store.markGap(p.store.only.node) // As MaxLag would.
			} else {
				p.sync()
			}
		}
		b.wantGet("k", value)
		a.wantGet("k", value)
		b.wantCopy("k", value)
		f.wantLoads(loads + 1)
	}
	from, to := open(t, a.store, options{Name: "set"}), open(t, b.store, options{Name: "set"})
	check(t, from.Set(t.Context(), "k", "v"))
	begin(t, func() (string, error) { return to.Get(t.Context(), "k") }).want("v")
	check(t, errors.Join(from.Close(), to.Close()))
	equal(t, "Redis errors", a.Stats().RedisErrors+b.Stats().RedisErrors, 0)
}

func TestUnsafeClientsAreRefusedByName(t *testing.T) {
	f := newFleet(t)
	f.wantRefusal(closing(t, redis.NewRing(&redis.RingOptions{})), "*redis.Ring")
	f.wantRefusal(closing(t, redis.NewFailoverClusterClient(&redis.FailoverOptions{MasterName: "m", SentinelAddrs: []string{f.server.Addr}})), "NewFailoverClusterClient")
}

func TestPlainClientOfAClusterIsRefused(t *testing.T) {
	t.Parallel()
	primaries, err := testserver.Cluster(t, 2, 0).Primaries()
	check(t, err)
	f := fleetOn(t, nil)
	client := closing(t, redis.NewClient(&redis.Options{Addr: primaries[0].Addr}))
	for range 10 { // The first command's slot is random, and may be this server's or the other's.
		for _, f.storeOptions.Mode = range []Mode{PubSub, Tracking} {
			f.wantRefusal(client, "*redis.ClusterClient")
		}
	}
}

func TestClientSettingsChangeNothing(t *testing.T) {
	for name, change := range map[string]func(*redis.Options){
		"client-side cache": func(o *redis.Options) { o.ClientSideCacheConfig = &redis.ClientSideCacheConfig{} },
		"Protocol 2":        func(o *redis.Options) { o.Protocol = 2 },
		"context timeouts":  func(o *redis.Options) { o.ContextTimeoutEnabled, o.MaxRetries = true, -1 },
		"one connection":    func(o *redis.Options) { o.PoolSize = 1 },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			for _, f.storeOptions.Mode = range modes {
				check(t, f.redis.FlushAll(t.Context()).Err())
				f.exercise(f.startOn(f.dial(change), tagged), f.startOn(f.dial(change), tagged))
			}
		})
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server, _ := testserver.RedisTLS(t)
	f := fleetOn(t, server)
	for _, f.storeOptions.Mode = range modes {
		f.exercise(f.start(tagged), f.start(tagged))
	}
}

// leastPrivileges is the list in the manual.
func leastPrivileges(mode Mode) []string {
	rules := strings.Fields(`~larder:* &larder:* +eval +evalsha +time +info +publish +del +exists +pttl +pexpire
		+get +set +hget +hmget +hset +hdel +hlen +hkeys +hvals +hincrby`)
	if mode != TTLOnly {
		rules = append(rules, "+subscribe")
	}
	if mode == Tracking {
		rules = append(rules, "&__redis__:invalidate", "+client|id", "+client|tracking")
	}
	return rules
}

func (f *fleet) dialAs(rules []string) *redis.Client {
	f.t.Helper()
	args := []any{"acl", "setuser", "app", "reset", "resetchannels", "on", ">secret"}
	for _, rule := range rules {
		args = append(args, rule)
	}
	check(f.t, f.redis.Do(f.t.Context(), args...).Err())
	return f.dial(func(o *redis.Options) { o.Username, o.Password = "app", "secret" })
}

func TestUserWithTheLeastPrivileges(t *testing.T) {
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.storeOptions.Mode = mode
			client := f.dialAs(leastPrivileges(mode))
			again := func() *redis.Client {
				return f.dial(func(o *redis.Options) { o.Username, o.Password = "app", "secret" })
			}
			check(t, f.redis.ScriptFlush(t.Context()).Err())
			check(t, f.redis.ConfigResetStat(t.Context()).Err())

			a := f.startOn(client, tagged, func(o *options) { o.WarmStart = true })
			check(t, a.Ready(t.Context()))
			f.exercise(a, f.startOn(again(), tagged))
			other := f.startOn(again(), func(o *options) { o.Version = "2" })
			other.wantGet("k", "v3@t")
			other.startGet("absent").wantErr(larder.ErrNotFound)
			equal(t, "Redis errors", other.Stats().RedisErrors, 0)
			check(t, a.Close())

			denials, err := f.redis.Do(t.Context(), "acl", "log", 100).Slice()
			check(t, err)
			for _, denial := range denials {
				// go-redis's greeting tries subcommands of CLIENT, and does without them.
				if object := fmt.Sprint(denial.(map[any]any)["object"]); !strings.HasPrefix(object, "client") {
					t.Errorf("%s was denied", object)
				}
			}
			used := f.redis.Info(t.Context(), "commandstats").Val()
			for _, rule := range leastPrivileges(mode) {
				if name, ok := strings.CutPrefix(rule, "+"); ok && !strings.Contains(name, "|") && !strings.Contains(used, "cmdstat_"+name+":") {
					t.Errorf("%s was not needed", rule)
				}
			}
		})
	}
}

func TestNewNamesThePrivilegeThatIsMissing(t *testing.T) {
	f := newFleet(t)
	for _, tc := range []struct {
		mode          Mode
		without, want string
	}{
		{PubSub, "+info", "+info"},
		{TTLOnly, "+info", "+info"},
		{PubSub, "+subscribe", "SUBSCRIBE"},
		{PubSub, "&larder:*", "SUBSCRIBE"},
		{PubSub, "+evalsha", "evalsha"},
		{PubSub, "+publish", "script"},
		{PubSub, "~larder:*", "key"},
		{Tracking, "+client|tracking", "CLIENT TRACKING"},
		{Tracking, "+client|id", "CLIENT TRACKING"},
		{Tracking, "&__redis__:invalidate", "channel"},
	} {
		f.storeOptions.Mode = tc.mode
		f.wantRefusal(f.dialAs(slices.DeleteFunc(leastPrivileges(tc.mode), func(rule string) bool { return rule == tc.without })), tc.want)
	}
}

func TestNeighboursOnOneServerCostNoCopies(t *testing.T) {
	for name, mode := range map[string]Mode{"PubSub": PubSub, "Tracking": Tracking} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.storeOptions.Mode = mode
			a := f.start(tagged)
			f.write("k", "ours@t")
			a.wantGet("k", "ours@t")

			for prefix, db := range map[string]int{"larder": 1, "larder2": 0, "lard": 0} {
				f.storeOptions.Prefix = prefix
				client := f.dial(func(o *redis.Options) { o.DB = db })
				theirs := f.startOn(client, tagged, noLoader)
				theirs.startGet("k").wantErr(larder.ErrNotFound)
				theirs.invalidate("k")
				theirs.invalidateTags("t")
				check(t, theirs.Clear(t.Context()))
				check(t, theirs.Set(t.Context(), "k", "theirs@t"))
				equal(t, "keys deleted", client.Del(t.Context(), prefix+":c:k").Val(), 1)
				a.sync()
				a.wantCopy("k", "ours@t")
				if mode == Tracking {
					theirs.sync()
					theirs.startGet("k").wantErr(larder.ErrNotFound)
				}
			}
			f.storeOptions.Prefix = ""
			f.start(tagged).wantGet("k", "ours@t")
			f.wantLoads(1)
		})
	}
}
