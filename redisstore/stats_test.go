package redisstore

import (
	"testing"
	"time"

	"github.com/larder/larder"
)

// wantCounts compares every counter of the process's cache, as its store reports them.
func (p *process) wantCounts(want larder.Stats) {
	p.t.Helper()
	got := p.store.Stats().Caches[0]
	equal(p.t, "timed loads", got.LoadLatency.Count, want.Loads)
	got.LoadLatency, got.Bytes, want.Name = larder.Latency{}, 0, "c"
	if got != want {
		p.t.Errorf("the stats are\n%+v, want\n%+v", got, want)
	}
}

func TestStatsOfASharedLoad(t *testing.T) {
	f := newFleet(t)
	loader, waiter, late := f.start(), f.start(), f.start()
	f.write("k", "v")
	load := f.holdLoad()
	loading := loader.startGet("k")
	load.await()
	waiting := waiter.startGet("k")
	waiter.awaitLeaseWait()
	load.open()
	loading.want("v")
	waiting.want("v")
	late.wantGet("k", "v")
	late.wantGet("k", "v")
	loader.wantCounts(larder.Stats{LocalMisses: 1, RedisMisses: 1, Loads: 1, Entries: 1})
	waiter.wantCounts(larder.Stats{LocalMisses: 1, RedisMisses: 1, RedisHits: 1, LeaseWaits: 1, Entries: 1})
	late.wantCounts(larder.Stats{LocalMisses: 1, LocalHits: 1, RedisHits: 1, Entries: 1})

	loader.invalidate("k")
	late.sync()
	late.wantCounts(larder.Stats{LocalMisses: 1, LocalHits: 1, RedisHits: 1, Drops: 1})
}

func TestStatsOfRefusals(t *testing.T) {
	f := newFleet(t)
	p := f.start()
	f.write("k", "v")
	load := f.holdLoad()
	loading := p.startGet("k")
	load.await()
	p.invalidate("k")
	load.open()
	loading.want("v")
	p.wantCounts(larder.Stats{LocalMisses: 1, RedisMisses: 1, Loads: 1, RejectedFills: 1})

	check(t, f.redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
	p.wantGet("k", "v")
	p.wantCounts(larder.Stats{LocalMisses: 2, RedisMisses: 2, Loads: 2, RejectedFills: 1, RedisErrors: 1, RefusedLeases: 1, Entries: 1})
}

func TestStatsTimePipelinesAndHeartbeats(t *testing.T) {
	f := newFleet(t)
	p := f.start()
	f.write("k", "v")
	before := p.store.Stats()
	p.wantGet("k", "v")
	equal(t, "pipelines of a read, a lease and a fill", p.store.Stats().RedisLatency.Count-before.RedisLatency.Count, 3)

	began := time.Now()
	p.sync()
	after := p.store.Stats()
	if after.InvalidationLag.Count <= before.InvalidationLag.Count || after.InvalidationLag.Sum <= before.InvalidationLag.Sum {
		t.Errorf("a Sync took the heartbeats from %v to %v", before.InvalidationLag, after.InvalidationLag)
	}
	equal(t, "gaps while the link works", after.Gaps, before.Gaps)
	if since := time.Since(began); after.LinkAge <= 0 || after.LinkAge > since {
		t.Errorf("the link's age is %v, %v after a Sync began", after.LinkAge, since)
	}
	equal(t, "the link's age with no link", f.startIn(TTLOnly).store.Stats().LinkAge, 0)
}

func TestStatsOfAnOutage(t *testing.T) {
	f := newFleet(t)
	p := f.start()
	f.write("k", "v")
	healthy := p.store.Stats()
	equal(t, "primaries, open breakers and debts", [...]int{healthy.Primaries, healthy.OpenBreakers, healthy.Owed}, [...]int{1, 0, 0})

	f.server.Stop()
	stopped := time.Now()
	wantErr(t, p.Invalidate(t.Context(), "a", "b"), larder.ErrPending)
	eventually(t, "the breaker to open", func() bool {
		_, _, err := p.Peek(t.Context(), "k")
		check(t, err)
		return p.store.Stats().OpenBreakers == 1
	})
	outage, down := time.Since(stopped), p.store.Stats()
	equal(t, "debts", down.Owed, 2)
	if down.LinkAge < outage {
		t.Errorf("the link's age is %v, %v into an outage", down.LinkAge, outage)
	}

	f.server.Start()
	eventually(t, "the stats to show the recovery", func() bool {
		s := p.store.Stats()
		return s.OpenBreakers == 0 && s.Owed == 0 && s.Gaps > healthy.Gaps && s.LinkAge < time.Since(stopped)-outage
	})
}

func TestStatsListTheOpenCaches(t *testing.T) {
	p := newFleet(t).start()
	open(t, p.store, options{Name: "a"})
	check(t, open(t, p.store, options{Name: "b"}).Close())
	caches := p.store.Stats().Caches
	if len(caches) != 2 || caches[0].Name != "a" || caches[1].Name != "c" {
		t.Errorf("the caches are %+v, want a and c", caches)
	}
}
