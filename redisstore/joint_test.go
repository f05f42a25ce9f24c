package redisstore

import (
	"context"
	"crypto/rand"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
)

// fewestWorkers keeps the process from adding pipelines on a slow machine, and returns how many it may have.
func (p *process) fewestWorkers() int {
	b := p.store.only.node.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	b.mostWorkers = minWorkers
	return minWorkers
}

// occupy holds every worker, so that all that is sent until the release forms one batch.
func (p *process) occupy() (release func()) {
	var gates []*gate
	for range p.fewestWorkers() {
		g := p.holdRequest(runs(roleScript))
		p.store.only.node.send(&era{seat: p.store.only}, 0)
		g.await()
		gates = append(gates, g)
	}
	return func() {
		for _, g := range gates {
			g.open()
		}
	}
}

func (p *process) queuedShares() (n int) {
	b := p.store.only.node.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, batch := range b.queue {
		for _, j := range batch.joints {
			n += len(j.keys)
		}
	}
	return n
}

func TestFillsShareOneScriptAndAreFencedOneByOne(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	keys := []string{"first", "written", "last"}
	var loads []*gate
	var calls []*call
	for _, key := range keys {
		f.write(key, "old "+key)
		load := f.holdLoad()
		loads, calls = append(loads, load), append(calls, a.startGet(key))
		load.await()
	}
	a.deafen()
	f.write("written", "new")
	b.invalidate("written")

	release := a.occupy()
	for i, load := range loads {
		load.open()
		eventually(t, "the fill to be queued", func() bool { return a.queuedShares() == i+1 })
	}
	release()
	for i, c := range calls {
		c.want("old " + keys[i])
	}
	equal(t, "runs of the fill", len(a.sent(runs(fillScript))), 1)
	equal(t, "rejected fills", a.Stats().RejectedFills, 1)
	b.wantGet("first", "old first")
	b.wantGet("written", "new")
	b.wantGet("last", "old last")
	f.wantLoads(4)
}

func TestCallerWhoGivesUpDuringTheReadLeavesItToTheOthers(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	f.write("k", "v")
	f.start().wantGet("k", "v")

	reply := a.holdReply(reads)
	ctx, cancel := context.WithCancel(t.Context())
	first := begin(t, func() (string, error) { return a.Get(ctx, "k") })
	reply.await()
	second := a.startGet("k")
	eventually(t, "the second caller to join", func() bool { return a.Stats().Coalesced == 1 })
	again := a.holdReply(reads)
	cancel()
	first.wantErr(context.Canceled)
	again.open()
	second.want("v")
	f.wantLoads(1)
	equal(t, "Redis errors", a.Stats().RedisErrors, 0)
}

// makeEager misses until reads carry their claim.
func (p *process) makeEager() {
	for i := range 32 {
		p.startGet("absent" + strconv.Itoa(i)).wantErr(larder.ErrNotFound)
	}
}

func TestEagerRead(t *testing.T) {
	for name, test := range map[string]func(t *testing.T, f *fleet, a, b *process){
		"loads in two round trips": func(t *testing.T, f *fleet, a, b *process) {
			before := len(a.sent(runs(eraScript)))
			a.wantGet("k", "v0")
			equal(t, "round trips", len(a.sent(runs(eraScript)))-before, 2)
			b.wantGet("k", "v0")
		},
		"takes no lease on a hit": func(t *testing.T, f *fleet, a, b *process) {
			b.wantGet("k", "v0")
			a.wantGet("k", "v0")
			equal(t, "fields", f.redis.HLen(t.Context(), "larder:c:k").Val(), 2)
		},
		"waits for another's lease": func(t *testing.T, f *fleet, a, b *process) {
			load := f.holdLoad()
			first := b.startGet("k")
			load.await()
			second := a.startGet("k")
			a.awaitLeaseWait()
			load.open()
			first.want("v0")
			second.want("v0")
		},
		"holds a lease that others wait for, just after a clear": func(t *testing.T, f *fleet, a, b *process) {
			check(t, b.Clear(t.Context()))
			load := f.holdLoad()
			first := a.startGet("k")
			load.await()
			second := b.startGet("k")
			b.awaitLeaseWait()
			load.open()
			first.want("v0")
			second.want("v0")
		},
		"gives up the lease of a caller who has left": func(t *testing.T, f *fleet, a, b *process) {
			before, reply := len(a.sent(runs(releaseScript))), a.holdReply(reads)
			ctx, cancel := context.WithCancel(t.Context())
			first := begin(t, func() (string, error) { return a.Get(ctx, "k") })
			reply.await()
			cancel()
			first.wantErr(context.Canceled)
			reply.open()
			eventually(t, "the release", func() bool { return len(a.sent(runs(releaseScript))) > before })
			b.wantGet("k", "v0")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			a, b := f.start(), f.start()
			a.makeEager()
			before := f.loadCount()
			f.write("k", "v0")
			test(t, f, a, b)
			f.wantLoads(before + 1)
		})
	}
}

func TestEagerReadIsFenced(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	a.makeEager()
	a.deafen()
	f.write("k", "v0")
	load := f.holdLoad()
	slow := a.startGet("k")
	load.await()
	f.write("k", "v1")
	b.invalidate("k")
	load.open()
	slow.want("v0")
	b.wantGet("k", "v1")
}

func TestLongRoundTripGetsMorePipelinesUpToALimit(t *testing.T) {
	f := newFleet(t)
	client := f.server.Client()
	w, b := newWire(t, client), newBatcher(t.Context(), client, time.Hour)
	b.roundTrip = time.Hour
	send := func(n int) {
		for range n {
			b.send(nil, 0, redis.NewCmd(t.Context(), "ping"))
		}
	}
	workers := func() int {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.workers
	}
	for i := range maxWorkers {
		held := w.holdRequest(anything)
		if i >= minWorkers {
			send(worthSending - 1)
			equal(t, "pipelines before the next is worth sending", workers(), i)
		}
		send(1)
		held.await()
	}
	send(worthSending)
	equal(t, "pipelines", workers(), maxWorkers)
}

func TestSlowServerGetsNoPipelineThatCouldNotConnectInTime(t *testing.T) {
	f := newFleet(t)
	client := f.server.Client()
	w, b := newWire(t, client), newBatcher(t.Context(), client, time.Hour)
	b.roundTrip, b.latestTrip = time.Millisecond, b.timeout/2
	for range minWorkers {
		held := w.holdRequest(anything)
		b.send(nil, 0, redis.NewCmd(t.Context(), "ping"))
		held.await()
	}
	for range worthSending {
		b.send(nil, 0, redis.NewCmd(t.Context(), "ping"))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	equal(t, "pipelines", b.workers, minWorkers)
}

func TestLargeFillsAreSeparateRuns(t *testing.T) {
	f := newFleet(t)
	noise := make([]byte, maxBatchBytes*2/3)
	_, _ = rand.Read(noise) // It never fails.
	a := f.start(func(o *options) {
		o.LoadMany = func(context.Context, []string) (map[string]string, error) {
			return map[string]string{"a": string(noise), "b": string(noise), "small": "v"}, nil
		}
	})
	_, err := a.GetMany(t.Context(), []string{"a", "b", "small"})
	check(t, err)
	equal(t, "runs of the fill", len(a.sent(runs(fillScript))), 2)
}

func TestFullRedisFailsOnlyTheCacheWithNoEra(t *testing.T) {
	f := newFleet(t)
	f.write("k", "v")
	f.start().wantGet("k", "v")
	a := f.start()
	fresh := open(t, a.store, options{Name: "fresh", Load: f.load})
	check(t, f.redis.ConfigSet(t.Context(), "maxmemory", "1").Err())

	release := a.occupy()
	calls := []*call{begin(t, func() (string, error) { return fresh.Get(t.Context(), "k") }), a.startGet("k")}
	eventually(t, "the reads to be queued", func() bool { return a.queued(reads) == 2 })
	release()
	for _, c := range calls {
		c.want("v")
	}
	equal(t, "Redis hits of the cache that has an era", a.Stats().RedisHits, 1)
	equal(t, "refusals of the other", fresh.Stats().RefusedLeases, 1)
}
