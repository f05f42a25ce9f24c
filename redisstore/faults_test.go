package redisstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
)

func (f *fleet) configure(name, value string) {
	f.t.Helper()
	check(f.t, f.redis.ConfigSet(f.t.Context(), name, value).Err())
}

func (f *fleet) info(section, field string) int {
	f.t.Helper()
	n, err := strconv.Atoi(f.redis.InfoMap(f.t.Context(), section).Item(section, field))
	check(f.t, err)
	return n
}

func TestLeasesThatAFullRedisRefusesAreCounted(t *testing.T) {
	f := newFleet(t, "--maxmemory-policy", "noeviction")
	all := f.startMany(2)
	for _, key := range []string{"before", "during", "after"} {
		f.write(key, "v")
	}
	all[0].wantGet("before", "v")

	f.configure("maxmemory", "1")
	all[1].wantGet("before", "v")
	f.wantLoads(1)
	for _, p := range all {
		p.wantGet("during", "v")
		p.wantCopy("during", "v")
		equal(t, "refused leases", p.Stats().RefusedLeases, 1)
		equal(t, "the breaker is open", p.breakerIsOpen(), false)
	}
	f.wantLoads(3)

	f.configure("maxmemory", "0")
	for _, p := range all {
		p.wantGet("after", "v")
		equal(t, "refused leases", p.Stats().RefusedLeases, 1)
	}
	f.wantLoads(4)
}

func TestEvictingRedisBringsNoValueBack(t *testing.T) {
	const keys = 200
	f := newFleet(t, "--maxmemory-policy", "allkeys-random")
	a, b := f.start(tagged), f.start(tagged, func(o *options) { o.Tiers = larder.RedisOnly })
	f.configure("maxmemory", strconv.Itoa(f.info("Memory", "used_memory")+256<<10))
	random := rand.NewChaCha8([32]byte{})
	values := make([]string, keys)
	for i := range 3 * keys {
		n, noise := i%keys, make([]byte, 2<<10)
		_, _ = random.Read(noise)
		key := strconv.Itoa(n)
		values[n] = fmt.Sprintf("%x@%s", noise, key)
		if f.write(key, values[n]); i%2 == 0 {
			a.invalidate(key)
		} else {
			a.invalidateTags(key)
		}
		b.sync()
		b.wantGet(key, values[n])
		a.wantGet(key, values[n])
		other := int(random.Uint64() % uint64(min(i+1, keys)))
		b.wantGet(strconv.Itoa(other), values[other])
	}
	equal(t, "keys were evicted", f.info("Stats", "evicted_keys") > 0, true)
}

func TestFlushFencesALoadAndCostsOneLoadForEachKey(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(tagged), f.start(tagged)
	f.write("k", "v0@t")
	load := f.holdLoad()
	slow := a.startGet("k")
	load.await()

	f.write("k", "v1@t")
	b.invalidateTags("t")
	check(t, f.redis.FlushAll(t.Context()).Err()) // The record of the invalidation goes too.
	load.open()
	slow.want("v0@t")
	for _, p := range []*process{b, a, f.start(tagged)} {
		p.sync()
		p.wantGet("k", "v1@t")
	}
	f.wantLoads(2)
}

func TestRedisThatIsLoadingItsSnapshot(t *testing.T) {
	const answerEvery = "loading-process-events-interval-bytes"
	if len(testserver.Redis(t).Client().ConfigGet(t.Context(), answerEvery).Val()) == 0 {
		t.Skip("this server cannot be made to answer while it loads a small snapshot")
	}
	f := newFleet(t, "--key-load-delay", "20000", "--"+answerEvery, "1024", "--rdbcompression", "no")
	f.storeOptions.Timeout = 0
	a, b := f.start(), f.start()
	f.write("k", "v0")
	b.wantGet("k", "v0")
	check(t, f.redis.Eval(t.Context(), "for i = 1, 2000 do redis.call('SET', i, string.rep('x', 1024)) end return 1", nil).Err())
	check(t, f.redis.Save(t.Context()).Err())

	f.server.Stop()
	started := begin(t, func() (string, error) { f.server.Start(); return "", nil })
	admin := f.dial(func(o *redis.Options) { o.MaxRetries = -1 })
	loading := func() bool { return replied(admin.Exists(t.Context(), "k").Err(), "LOADING") }
	eventually(t, "the server to be loading", loading)
	f.write("k", "v1")
	wantErr(t, a.Invalidate(t.Context(), "k"), larder.ErrPending)
	a.wantGet("k", "v1")
	equal(t, "Sync fails", b.store.Sync(t.Context()) != nil, true)
	equal(t, "still loading", loading(), true)

	check(t, admin.ConfigSet(t.Context(), "key-load-delay", "0").Err())
	started.want("")
	a.awaitDebtsPaid()
	b.awaitLink()
	b.wantGet("k", "v1")
}

func TestSlowSubscriberThatRedisDropsDiscardsItsCopies(t *testing.T) {
	f := newFleet(t)
	f.configure("client-output-buffer-limit", "pubsub 64kb 0 0")
	a, b := f.startIn(TTLOnly), f.start()
	f.write("k", "v0")
	b.wantGet("k", "v0")

	messages := b.delayMessages()
	flood := make([]string, 500)
	for i := range flood {
		flood[i] = strings.Repeat("x", 80) + strconv.Itoa(i)
	}
	eventually(t, "Redis to drop the subscriber", func() bool {
		a.invalidate(flood...)
		return f.redis.PubSubNumSub(t.Context(), b.store.channel).Val()[b.store.channel] == 0
	})
	f.write("k", "v1")
	a.invalidate("k")
	b.wantCopy("k", "v0")

	messages.open()
	b.awaitLink()
	b.wantGet("k", "v1")
}

func TestFleetThatLosesRedisUnderLoadRecoversWithinItsCap(t *testing.T) {
	const keys, maxLoads, readers = 100, 2, 8
	f := newFleet(t)
	f.storeOptions.Timeout = time.Second
	var loads [2 * keys]atomic.Int32
	var all []*process
	for range 3 {
		var running atomic.Int32
		all = append(all, f.start(func(o *options) {
			o.MaxLoads = maxLoads
			o.Load = func(_ context.Context, key string) (string, error) {
				if running.Add(1) > maxLoads {
					t.Error("the source is above its cap")
				}
				defer running.Add(-1)
				i, _ := strconv.Atoi(key)
				loads[i].Add(1)
				time.Sleep(time.Millisecond)
				return key, nil
			}
		}))
	}

	var stop atomic.Bool
	var traffic sync.WaitGroup
	defer traffic.Wait()
	defer stop.Store(true)
	for i := range readers * len(all) {
		traffic.Go(func() {
			for random := rand.New(rand.NewPCG(1, uint64(i))); !stop.Load(); time.Sleep(time.Millisecond) {
				key := strconv.Itoa(random.IntN(keys))
				if got, err := all[i%len(all)].Get(t.Context(), key); got != key {
					t.Errorf("Get(%s) = %q, %v", key, got, err)
					return
				}
			}
		})
	}
	eventually(t, "traffic", func() bool { return all[0].Stats().Loads > 0 })
	f.server.Stop()
	for _, p := range all {
		p.store.markGap(p.store.only.node) // As MaxLag would.
	}
	for _, p := range all {
		eventually(t, "reads without Redis", func() bool { return p.breakerIsOpen() && p.Stats().RedisErrors > keys/2 })
	}
	f.server.Start()
	for _, p := range all {
		p.awaitLink()
	}
	stop.Store(true)
	traffic.Wait()

	for i := range loads {
		loads[i].Store(0)
	}
	forEachKey(t, len(loads)*len(all), func(n string) error {
		i, _ := strconv.Atoi(n)
		_, err := all[i%len(all)].Get(t.Context(), strconv.Itoa(i/len(all)))
		return err
	})
	for i := range loads {
		if n := loads[i].Load(); n > 1 || n == 0 && i >= keys {
			t.Errorf("key %d was loaded %d times after the outage", i, n)
		}
	}
}
