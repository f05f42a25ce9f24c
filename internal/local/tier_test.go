package local

import (
	"math"
	"math/rand/v2"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder/larder/internal/clock"
)

func newTier(t *testing.T, c Config) *Tier[int, int] {
	t.Helper()
	tier := New[int, int](c)
	t.Cleanup(tier.Close)
	return tier
}

// keep puts an entry that never expires.
func keep(tier *Tier[int, int], k, item int, size int64) {
	tier.Put(k, item, size, clock.Never, clock.Never, tier.Generation())
}

func putFor(tier *Tier[int, int], k int, ttl time.Duration) {
	expires := clock.Now().Add(ttl)
	tier.Put(k, k, 0, expires, expires, tier.Generation())
}

// checkStructure compares the tables, queues, deadlines and totals of a tier at rest.
func checkStructure(t *testing.T, tier *Tier[int, int]) {
	t.Helper()
	l := tier.layout.Load()
	l.lockAll()
	defer l.unlockAll()
	var queued usage
	var weight, inTables int64
	l.each(func(e *Entry[int, int], s *shard[int, int]) {
		if tier.Find(e.Key) != e || e.next.prev != e || s.table.Load().deadlines.earliest() > e.Expires() {
			t.Fatalf("key %d is queued, but its slot, links or deadline are wrong", e.Key)
		}
		queued.entries++
		queued.bytes += e.size()
		weight += tier.scale.weigh(e.size())
	})
	for i := range l.shards {
		eachIn(l.shards[i].table.Load().buckets, func(*Entry[int, int]) { inTables++ })
		weight -= l.shards[i].policy.weight()
	}
	if queued != l.used() || inTables != queued.entries || weight != 0 {
		t.Fatalf("queues hold %+v, totals say %+v, tables hold %d, weights are off by %d", queued, l.used(), inTables, weight)
	}
	if tier.scale.exceeded(queued, usage{}) {
		t.Fatalf("holds %+v, over the bounds %+v", queued, tier.scale.limit)
	}
}

func TestAgreesWithMap(t *testing.T) {
	for name, c := range map[string]struct {
		Config
		keys int
	}{
		"unbounded":          {Config{}, 300},
		"one entry":          {Config{MaxEntries: 1}, 5},
		"two entries":        {Config{MaxEntries: 2}, 5},
		"ten entries":        {Config{MaxEntries: 10}, 30},
		"bytes":              {Config{MaxBytes: 20_000}, 300},
		"both":               {Config{MaxEntries: 40, MaxBytes: 20_000}, 300},
		"unbounded, sharded": {Config{}, 3 * splitAt},
		"both, sharded":      {Config{MaxEntries: splitAt + 500, MaxBytes: 620 * splitAt}, 6 * splitAt},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { runModel(t, c.Config, c.keys) })
		})
	}
}

type modelEntry struct {
	item           int
	until, expires clock.Time
	gen            uint32
}

// runModel allows the tier to lose as many entries as it reports evicted or expired, and no more.
func runModel(t *testing.T, c Config, keys int) {
	t.Helper()
	tier, rng := newTier(t, c), rand.New(rand.NewPCG(1, uint64(keys)))
	model, steps := map[int]modelEntry{}, max(5000, 2*keys)
	var hits, lost uint64
	find := func(k int) *Entry[int, int] {
		e := tier.Find(k)
		want, ok := model[k]
		switch {
		case e == nil && ok:
			if c == (Config{}) && want.expires > clock.Now() {
				t.Fatalf("key %d went before its expiry", k)
			}
			lost++
			delete(model, k)
		case e != nil && (!ok || e.Item != want.item || e.Expires() != want.expires):
			t.Fatalf("key %d has item %d, want %+v (present: %v)", k, e.Item, want, ok)
		}
		return e
	}
	audit := func() {
		for k := range model {
			find(k)
		}
		if s := tier.Stats(); s.Hits != hits || s.Entries != len(model) || s.Evictions+s.Expirations != lost {
			t.Fatalf("stats are %+v, want %d hits, %d entries and %d lost", s, hits, len(model), lost)
		}
		checkStructure(t, tier)
	}
	for step := 1; step <= steps; step++ {
		k, now := rng.IntN(keys), clock.Now()
		e := find(k)
		switch op := rng.IntN(10); {
		case op < 6:
			until := now.Add(time.Duration(rng.Int64N(int64(time.Minute))))
			m := modelEntry{step, until, until.Add(time.Second), tier.Generation()}
			tier.Put(k, m.item, rng.Int64N(1000), m.until, m.expires, m.gen)
			if model[k] = m; find(k) == nil {
				t.Fatalf("key %d is absent after Put", k)
			}
		case op < 7:
			tier.Delete(k)
			delete(model, k)
			find(k)
		default:
			fresh := e != nil && now < model[k].until && model[k].gen == tier.Generation()
			if got := tier.Hit(k); (got != nil) != fresh {
				t.Fatalf("Hit(%d) = %v at %d with %+v", k, got, now, model[k])
			}
			if fresh {
				hits++
			}
		}
		if step%(steps/10) != 0 {
			continue
		}
		audit()
		switch step / (steps / 10) {
		case 1:
			tier.Clear()
			clear(model)
		case 3:
			tier.Doubt()
		case 7, 8, 9:
			time.Sleep(time.Duration(step/(steps/10)-6) * 18 * time.Second)
			synctest.Wait()
			audit()
		}
	}
}

func TestDoubtAndConfirm(t *testing.T) {
	tier := newTier(t, Config{})
	tier.Put(1, 1, 0, clock.Never, clock.Never, 0)
	for range 2 {
		if tier.Hit(1) != nil {
			t.Fatal("hit an entry that was not confirmed")
		}
		tier.Find(1).Confirm(tier.Generation())
		if tier.Hit(1) == nil {
			t.Fatal("missed a confirmed entry")
		}
		tier.Doubt()
	}
}

func TestOldStampDoesNotComeRoundAgain(t *testing.T) {
	tier := newTier(t, Config{})
	keep(tier, 1, 1, 0)
	tier.gen.Store(maxGen)
	tier.Doubt()
	if tier.Generation() == 0 || tier.Hit(1) != nil {
		t.Fatalf("generation %d, hit %v", tier.Generation(), tier.Hit(1))
	}
}

func TestClosedTierStaysEmpty(t *testing.T) {
	tier := newTier(t, Config{})
	putFor(tier, 1, time.Hour)
	tier.Close()
	tier.Clear()
	putFor(tier, 2, time.Hour)
	if tier.Find(1) != nil || tier.Find(2) != nil || tier.Stats().Entries != 0 || tier.alarm.timer.Stop() {
		t.Fatalf("entries or a timer are left: %+v", tier.Stats())
	}
}

func TestEvictsOnlyOverTheBound(t *testing.T) {
	for _, capacity := range []int{1, 2, 10, 1000, 2 * splitAt} {
		tier := newTier(t, Config{MaxEntries: capacity})
		for k := range capacity {
			keep(tier, k, k, 0)
		}
		if s := tier.Stats(); s.Entries != capacity || s.Evictions != 0 {
			t.Fatalf("just full at %d: %+v", capacity, s)
		}
		for k := range 500 {
			keep(tier, capacity+k, k, 0)
		}
		if s := tier.Stats(); s.Entries != capacity || s.Evictions != 500 {
			t.Fatalf("500 more than %d: %+v", capacity, s)
		}
	}
}

func TestEntryMayFillTheWholeTier(t *testing.T) {
	for _, maxBytes := range []int64{4 << 20, 8 << 30} {
		tier := newTier(t, Config{MaxBytes: maxBytes})
		for k := range 2 * splitAt {
			keep(tier, k, k, 0)
		}
		keep(tier, 7, -1, maxBytes-tier.overhead)
		if s := tier.Stats(); s.Entries != 1 || s.Bytes != maxBytes || tier.Hit(7).Item != -1 {
			t.Fatalf("after an entry of %d bytes: %+v", maxBytes, s)
		}
		for _, size := range []int64{maxBytes - tier.overhead + 1, math.MaxInt64} {
			keep(tier, 7, 0, 0)
			keep(tier, 7, -2, size)
			if e := tier.Find(7); e != nil {
				t.Fatalf("item %d is present after a Put of %d bytes", e.Item, size)
			}
		}
	}
}

func TestHitDoesNotAllocate(t *testing.T) {
	type key struct {
		tenant string
		id     int64
	}
	tier := New[key, int](Config{})
	defer tier.Close()
	tier.Put(key{"acme", 1}, 1, 0, clock.Never, clock.Never, tier.Generation())
	if n := testing.AllocsPerRun(1000, func() { _ = tier.Hit(key{"acme", 1}).Item }); n != 0 {
		t.Fatalf("a hit allocates %v times", n)
	}
}

func liveHeap() int64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestBytesFollowTheHeap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before := liveHeap()
		tier := newTier(t, Config{})
		n := 0
		for _, upTo := range []int{25_000, 32_000, 36_000, 50_000} {
			for ; n < upTo; n++ {
				putFor(tier, n, time.Minute)
			}
			heap, counted := liveHeap()-before, tier.Stats().Bytes
			t.Logf("%d entries: %d B of overhead each", n, heap/int64(n)-16)
			if ratio := float64(heap) / float64(counted); ratio < 0.8 || ratio > 1.2 {
				t.Errorf("%d entries hold %d bytes, counted as %d", n, heap, counted)
			}
		}
		putFor(tier, -1, time.Hour)
		time.Sleep(2 * time.Minute)
		if heap := liveHeap() - before; heap > 100<<10 || tier.Stats().Entries != 1 {
			t.Errorf("%d bytes are held after the burst expired: %+v", heap, tier.Stats())
		}
	})
}
