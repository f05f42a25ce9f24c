package redisstore

import (
	"context"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/redisproc"
	"github.com/larder/larder/internal/testserver"
)

// sentinelFleet is a fleet whose Redis is a primary and a replica under a sentinel.
type sentinelFleet struct {
	*fleet
	sentinel      *redisproc.Sentinel
	first, second *redisproc.Server // the primary at the start, and its replica
}

func newSentinelFleet(t *testing.T, serverArgs ...string) *sentinelFleet {
	t.Parallel()
	s := testserver.Sentinel(t, serverArgs...)
	return &sentinelFleet{fleetOn(t, nil), s, s.Servers[0], s.Servers[1]}
}

func (f *sentinelFleet) client(replicaOnly bool) *redis.Client {
	return closing(f.t, redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: f.sentinel.Name, SentinelAddrs: f.sentinel.Addrs(), ReplicaOnly: replicaOnly,
	}))
}

func (f *sentinelFleet) join(changes ...func(*options)) *process {
	f.t.Helper()
	return f.startOn(f.client(false), changes...)
}

func (f *sentinelFleet) cutReplication() (undo func() error) {
	f.t.Helper()
	undo, err := redisproc.CutReplication(f.first, f.second)
	check(f.t, err)
	return undo
}

// loseInFailover makes an invalidation that the next primary lacks. Its writer is gone by then, and cannot repeat it.
func (f *sentinelFleet) loseInFailover(invalidate func(*process), survivors ...*process) {
	f.t.Helper()
	f.cutReplication()
	writer := f.join(tagged)
	invalidate(writer)
	check(f.t, writer.store.Close())
	f.failOver(survivors...)
}

// failOver returns once the commands of the processes go to the new primary.
func (f *sentinelFleet) failOver(all ...*process) {
	f.t.Helper()
	check(f.t, f.sentinel.Failover())
	for _, p := range all {
		eventually(f.t, "the client to move", func() bool {
			port := p.store.only.node.client.ConfigGet(f.t.Context(), "port").Val()["port"]
			return strings.HasSuffix(f.second.Addr, ":"+port)
		})
	}
}

func (f *sentinelFleet) do(server *redisproc.Server, args ...any) any {
	f.t.Helper()
	reply, err := server.Do(args...)
	check(f.t, err)
	return reply
}

func (f *sentinelFleet) wantOnSecond(text string) {
	f.t.Helper()
	fields, _ := f.do(f.second, "hvals", "larder:c:k").([]any)
	for _, field := range fields {
		if s, _ := field.(string); strings.Contains(s, text) {
			return
		}
	}
	f.t.Fatalf("the second server has %q, want %q among it", fields, text)
}

func TestRule12SentinelFailoverThatLosesAnInvalidation(t *testing.T) {
	t.Parallel()
	for name, invalidate := range map[string]func(*process){
		"key": func(p *process) { p.invalidate("k") },
		"tag": func(p *process) { p.invalidateTags("t") },
	} {
		t.Run(name, func(t *testing.T) {
			f := newSentinelFleet(t)
			a := f.join(tagged)
			f.write("k", "v0@t")
			a.wantGet("k", "v0@t")

			f.write("k", "v1@t")
			f.loseInFailover(invalidate, a)
			f.wantOnSecond("v0@t")
			f.join(tagged).wantGet("k", "v1@t")
			a.awaitLink()
			a.wantGet("k", "v1@t")
			f.wantLoads(2)
		})
	}
}

func TestRule12SentinelFailoverThatBringsALeaseBack(t *testing.T) {
	f := newSentinelFleet(t)
	a := f.join()
	f.write("k", "v0@t")
	load := f.holdLoad()
	slow := a.startGet("k")
	load.await()
	f.do(f.first, "expire", "larder:c:k", 3600) // However long the failover takes.

	f.write("k", "v1@t")
	f.loseInFailover(func(p *process) { p.invalidate("k") }, a)
	a.awaitLink()
	load.open()
	slow.want("v0@t")
	f.wantOnSecond("v0@t")

	f.join().wantGet("k", "v1@t")
	a.wantGet("k", "v1@t")
}

func TestRule11SubscriptionThatOutlivesItsPrimary(t *testing.T) {
	f := newSentinelFleet(t)
	a := f.join()
	f.write("k", "v0")
	a.wantGet("k", "v0")

	a.fail(runs(heartbeatScript)) // Or it would notice before the test is ready.
	f.failOver(a)
	host, port, _ := net.SplitHostPort(f.second.Addr)
	f.do(f.first, "config", "set", "masterauth", "wrong") // Replication would pass the message on.
	f.do(f.first, "config", "set", "masteruser", "wrong")
	f.do(f.first, "replicaof", host, port)
	f.write("k", "v1")
	f.join().invalidate("k")
	equal(t, "subscribers of the old primary", f.do(f.first, "pubsub", "numsub", a.store.channel).([]any)[1], any(int64(1)))
	a.wantCopy("k", "v0")

	a.fail(nil)
	a.awaitLink()
	a.wantGet("k", "v1")
	f.write("k", "v2")
	f.join().invalidate("k")
	a.sync()
	a.wantGet("k", "v2")
}

func TestDeleteThatTheDeposedPrimaryTookIsRepeated(t *testing.T) {
	f := newSentinelFleet(t)
	// These writers hear of the failover only when the test says so.
	var primary atomic.Pointer[redisproc.Server]
	primary.Store(f.first)
	late := func(cache string) *process {
		return f.startOn(closing(t, redis.NewClient(&redis.Options{Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, primary.Load().Addr)
		}, Addr: f.first.Addr})), named(cache))
	}
	writers := []*process{late("few"), late("many")}
	f.failOver()
	readers := []*process{f.join(named("few")), f.join(named("many"))}
	f.write("k", "v0")
	f.write("untouched", "v")
	for _, r := range readers {
		r.wantGet("k", "v0")
	}
	readers[0].wantGet("untouched", "v")

	f.write("k", "v1")
	for i, w := range writers {
		w.invalidate("k")
		readers[i].sync()
		readers[i].wantCopy("k", "v0")
	}
	for i := range maxRecent/namesPerMessage + 1 { // This one forgets which keys they were.
		keys := make([]string, namesPerMessage)
		for j := range keys {
			keys[j] = strconv.Itoa(i*namesPerMessage + j)
		}
		writers[1].invalidate(keys...)
	}

	primary.Store(f.second)
	check(t, f.sentinel.Settle())
	for i, w := range writers {
		w.awaitLink()
		w.awaitDebtsPaid()
		readers[i].sync()
		readers[i].wantGet("k", "v1")
	}
	readers[0].wantCopy("untouched", "v")
}

func named(name string) func(*options) { return func(o *options) { o.Name = name } }

func TestClientOfAReplicaWeakensNoPromise(t *testing.T) {
	f := newSentinelFleet(t)
	a := f.join()
	f.write("k", "v0")
	a.wantGet("k", "v0")
	f.cutReplication()
	f.write("k", "v1")
	a.invalidate("k")

	for _, readOnly := range []string{"yes", "no"} {
		f.do(f.second, "config", "set", "replica-read-only", readOnly)
		for _, mode := range modes {
			f.storeOptions.Mode = mode
			s, _ := f.storeOn(f.client(true))
			p := &process{t: t, store: s, Cache: open(t, s, options{Name: "c", Load: f.load})}
			p.wantGet("k", "v1")
			equal(t, "Sync fails", s.Sync(t.Context()) != nil, true)
			err := p.Invalidate(t.Context(), "k")
			wantErr(t, err, larder.ErrPending)
			wantText(t, err, "replica")
			f.wantOnSecond("v0")
		}
	}
}

func TestPrimaryThatBecomesAReplicaTakesNoInvalidation(t *testing.T) {
	for _, readOnly := range []string{"yes", "no"} {
		t.Run("replica-read-only "+readOnly, func(t *testing.T) {
			f := newFleet(t, "--replica-read-only", readOnly, "--masteruser", "wrong", "--masterauth", "wrong")
			a, b := f.start(), f.start()
			f.write("k", "v0")
			b.wantGet("k", "v0")

			a.fail(runs(heartbeatScript)) // The invalidation is the first to find out.
			host, port, _ := net.SplitHostPort(testserver.Redis(t).Addr)
			check(t, f.redis.Do(t.Context(), "replicaof", host, port).Err())
			f.write("k", "v1")
			wantErr(t, a.Invalidate(t.Context(), "k"), larder.ErrPending)
			a.wantGet("k", "v1")
			equal(t, "Sync fails", b.store.Sync(t.Context()) != nil, true)

			check(t, f.redis.Do(t.Context(), "replicaof", "no", "one").Err())
			a.fail(nil)
			a.awaitDebtsPaid()
			b.awaitLink()
			b.wantGet("k", "v1")
		})
	}
}
