package main

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/testserver"
)

func as(t *testing.T, flags ...string) *fleet { return &fleet{T: t, flags: flags} }

func TestOperatorWithTLS(t *testing.T) {
	t.Parallel()
	server, config := testserver.RedisTLS(t)
	admin, url := server.Client(), "--redis=rediss://"+server.Addr
	file := admin.ConfigGet(t.Context(), "tls-cert-file").Val()["tls-cert-file"] // It has the key too.
	must(t, admin.ConfigSet(t.Context(), "tls-ca-cert-file", file).Err())
	must(t, admin.ConfigSet(t.Context(), "tls-auth-clients", "yes").Err())
	pair, err := tls.LoadX509KeyPair(file, file)
	must(t, err)
	config.Certificates = []tls.Certificate{pair}

	newFleet(t, redis.NewClient(&redis.Options{Addr: server.Addr, TLSConfig: config}), url, "--tls-ca", file, "--tls-cert", file).tour(1)
	text, err := os.ReadFile(file)
	must(t, err)
	marked := filepath.Join(t.TempDir(), "from-windows.pem")
	must(t, os.WriteFile(marked, append([]byte("\ufeff"), text...), 0o600))
	as(t, url, "--tls-ca", marked, "--tls-cert", marked).larder(0, "doctor")
	as(t, url).larder(exitFailure, "inspect", "product", "1").has("give --tls-ca")
	as(t, url, "--tls-ca", file).larder(exitFailure, "inspect", "product", "1").has("--tls-cert")
	as(t, "--redis=redis://"+server.Addr).larder(exitProblems, "doctor").has("rediss://")
	as(t, "--redis=redis://"+server.Addr, "--tls-ca", file).larder(exitUsage, "watch").has("begins with rediss://")
}

// leastPrivileges returns the rules that the manual gives for a cache's user.
func leastPrivileges(t *testing.T) (rules []any) {
	manual, err := os.ReadFile("../../docs/redis.md")
	must(t, err)
	for rule := range strings.FieldsSeq(string(regexp.MustCompile("ACL SETUSER[^`]*").Find(manual))) {
		rules = append(rules, strings.Replace(rule, "PASSWORD", secret, 1))
	}
	return rules
}

func TestOperatorWithLeastPrivileges(t *testing.T) {
	server := testserver.Redis(t)
	admin := server.Client()
	must(t, admin.Do(t.Context(), append(leastPrivileges(t), "+select")...).Err())
	t.Setenv("LARDER_REDIS", "redis://larder@"+server.Addr+"/2")
	t.Setenv("REDISCLI_AUTH", secret)
	f := newFleet(t, redis.NewClient(&redis.Options{Addr: server.Addr, Username: "larder", Password: secret, DB: 2}))
	t.Run("tour", func(t *testing.T) { (&fleet{t, f.flags, f.store, f.products}).tour(1) })
	f.larder(0, "doctor").has("skipped  entries", "+scan +memory|usage")

	for _, rule := range leastPrivileges(t) {
		if command, ok := strings.CutPrefix(rule.(string), "+"); ok {
			must(t, admin.Do(t.Context(), "acl", "setuser", "larder", "-"+command).Err())
			f.larder(exitProblems, "doctor").has("ACL SETUSER larder +" + command + "\n")
			must(t, admin.Do(t.Context(), "acl", "setuser", "larder", rule).Err())
		}
	}
	must(t, admin.Do(t.Context(), "acl", "setuser", "larder", "resetkeys", "resetchannels").Err())
	f.larder(exitProblems, "doctor").has("ACL SETUSER larder &larder:* ~larder:*")
	f.larder(exitFailure, "watch").has("NOPERM")
	f.larder(exitFailure, "invalidate", "product", "acme", "1").has("NOPERM")
	as(t, "--redis=redis://larder:"+secret+"2@"+server.Addr).larder(exitFailure, "watch").has("WRONGPASS")
}

func TestOperatorWithSentinel(t *testing.T) {
	t.Parallel()
	sentinel := testserver.Sentinel(t)
	for _, server := range sentinel.Servers { // The sentinel has no such user.
		_, err := server.Do(leastPrivileges(t)...)
		must(t, err)
	}
	client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: sentinel.Name, SentinelAddrs: sentinel.Addrs()})
	url := "--redis=redis://larder:" + secret + "@" + sentinel.Addrs()[0]
	f := newFleet(t, client, url)
	w := f.tour(1)
	as(t, url+"?master_name=typo").larder(exitFailure, "watch").has(sentinel.Name, "master_name=NAME")
	as(t, "--redis=redis://"+sentinel.Servers[1].Addr).larder(exitFailure, "watch").has("its primary is at " + sentinel.Servers[0].Addr)

	must(t, sentinel.Settle())
	must(t, f.products.Close()) // Or its reads could begin the next era.
	must(t, sentinel.Failover())
	must(t, sentinel.Settle())
	w.sees("messages may have been missed", 1)
	f.flags[0] += "?master_name=" + sentinel.Name
	f.larder(exitNoEntry, "inspect", "product", "acme", "5").has("another server history")
	f.await("an invalidation on the new primary", func() bool {
		f.larder(0, "invalidate", "product", "later", "1")
		return strings.Contains(w.out.String(), "larder:product:later:1")
	})
}

func TestOperatorWithCluster(t *testing.T) {
	t.Parallel()
	cluster := testserver.Cluster(t, 3, 0)
	url := "--redis=redis://" + cluster.Addrs()[1]
	f := newFleet(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs()}), url)
	w := f.tour(3)
	as(t, url+"/1").larder(exitFailure, "watch").has("take /1 off")
	for _, addr := range cluster.Addrs() {
		admin := redis.NewClient(&redis.Options{Addr: addr})
		must(t, admin.ConfigSet(t.Context(), "min-replicas-to-write", "1").Err())
		f.larder(exitProblems, "doctor").has("NOREPLICAS")
		must(t, admin.ConfigSet(t.Context(), "min-replicas-to-write", "0").Err())
		must(t, admin.Close())
	}

	// A primary with one slot has no home, so another keeps its era.
	added, err := cluster.AddPrimary()
	must(t, err)
	const record = "larder:product:guest:1"
	must(t, cluster.MoveSlots(added, format.SlotOf(record)))
	w.sees("the new primary "+added.Addr, 1)
	f.await("an entry on the new primary", func() bool {
		if f.store.Sync(t.Context()) == nil && f.products.Invalidate(t.Context(), productKey{"guest", 1}) == nil {
			_, _ = f.products.Get(t.Context(), productKey{"guest", 1})
		}
		fields, _ := added.Do("hlen", record)
		return fields == int64(2)
	})
	f.larder(0, "inspect", record).has(added.Addr, "state     fresh\n")
	w.sees(record, 1)

	added.Stop()
	w.sees("lost "+added.Addr, 1)
	f.larder(exitProblems, "doctor").has(added.Addr + "\n  problem  reachability")
	as(t, url, "--timeout=300ms").larder(exitFailure, "invalidate", record).has("did not land")
}

func TestOperatorUsageErrors(t *testing.T) {
	stopped := testserver.Redis(t)
	stopped.Stop()
	f := as(t, "--redis=redis://:"+secret+"@"+stopped.Addr)
	f.larder(exitFailure, "invalidate", "product", "1").has("cannot use Redis at "+stopped.Addr, "refused; check that the server is running, and that the address")
	f.larder(exitUsage, "invalidate", "product").has("give the key's fields")
	f.larder(exitUsage, "invalidate", "product", "1", "--all").has("no key")
	f.larder(exitUsage, "invalidate", "larder:product:1", "2").has("PREFIX:CACHE:KEY")
	f.larder(exitUsage, "inspect", "larder:product#era").has("not an entry's")
	f.larder(exitUsage, "inspect", "shop:product:1", "--prefix=other").has("not under the prefix")
	f.larder(exitUsage, "inspect", "redis://:"+secret+"@"+stopped.Addr).has("after --redis")
	f.larder(exitUsage, "watch", "a\x1bb").has("cache name")
	f.larder(exitUsage, "doctor", "--oversize=big").has("--oversize")
	for _, url := range []string{":" + secret + "/x@" + stopped.Addr, ":1#" + secret + "@" + stopped.Addr, stopped.Addr + "?addr=:" + secret + "@h:1"} {
		as(t, "--redis=redis://"+url).larder(exitUsage, "doctor").has("not of the form")
	}
}
