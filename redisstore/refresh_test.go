package redisstore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/larder/larder"
)

const shortTTL = 20 * time.Millisecond

// goStale loads "k" as v0 through a cache with a short TTL, and returns once that has passed. The source then has v1.
func (f *fleet) goStale(window func(*options)) {
	f.write("k", "v0")
	f.start(window, func(o *options) { o.TTL = shortTTL }).wantGet("k", "v0")
	time.Sleep(shortTTL)
	f.write("k", "v1")
}

func revalidating(o *options) { o.StaleWhileRevalidate = time.Hour }
func ifError(o *options)      { o.StaleIfError = time.Hour }

func (p *process) info(key string) string {
	v, info, err := p.GetInfo(p.t.Context(), key)
	return fmt.Sprint(v, " ", info.From, " ", info.Stale, " ", err)
}

func (p *process) awaitValue(key, want string) {
	p.t.Helper()
	eventually(p.t, want, func() bool { v, _ := p.Get(p.t.Context(), key); return v == want })
}

func failingLoad(f *fleet) {
	load := f.holdLoad()
	load.then = func() (string, error) { return "", errInjected }
	load.open()
}

func TestFleetRefreshesAStaleValueOnceAndNobodyWaits(t *testing.T) {
	for name, tiers := range map[string]larder.Tiers{"Both": larder.Both, "RedisOnly": larder.RedisOnly} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.goStale(revalidating)
			all := f.startMany(5, revalidating, func(o *options) { o.Tiers = tiers })

			load := f.holdLoad()
			for _, p := range all {
				equal(t, "read", p.info("k"), "v0 redis true <nil>")
				load.await()
				p.wantGet("k", "v0")
			}
			load.open()
			for _, p := range all {
				p.awaitValue("k", "v1")
			}
			f.wantLoads(2)
		})
	}
}

func TestRefreshLooksInRedisBeforeItLoads(t *testing.T) {
	f := newFleet(t)
	f.goStale(revalidating)
	a, b := f.start(revalidating), f.start(revalidating)
	_, _, err := b.Peek(t.Context(), "k")
	check(t, err)
	a.awaitValue("k", "v1")

	equal(t, "B's read", b.info("k"), "v0 memory true <nil>")
	b.awaitValue("k", "v1")
	f.wantLoads(2)
}

func TestInvalidationDiscardsAHeldRefresh(t *testing.T) {
	f := newFleet(t)
	f.goStale(revalidating)
	a, b := f.start(revalidating), f.start(revalidating)
	load := f.holdLoad()
	a.wantGet("k", "v0")
	load.await()
	f.write("k", "v2")
	b.invalidate("k")
	load.open()
	eventually(t, "the fill", func() bool { return a.Stats().RejectedFills == 1 })
	a.sync()
	a.wantGet("k", "v2")
}

func TestRefreshThatFindsTheKeyGoneRemovesItFromRedis(t *testing.T) {
	f := newFleet(t)
	f.goStale(revalidating)
	delete(f.rows, "k")
	f.start(revalidating).awaitValue("k", "")
	f.start(revalidating).startGet("k").wantErr(larder.ErrNotFound)
}

func TestStaleEntryInRedisAnswersForAFailedLoadUntilItIsInvalidated(t *testing.T) {
	f := newFleet(t)
	f.goStale(ifError)
	a := f.start(ifError, func(o *options) { o.SoftTimeout = time.Hour })
	failingLoad(f)
	equal(t, "read", a.info("k"), "v0 redis true <nil>")

	load := f.holdLoad()
	load.then = func() (string, error) { return "", errInjected }
	get := a.startGet("k")
	load.await()
	f.start().invalidate("k")
	a.sync()
	load.open()
	get.wantErr(errInjected)
}

func TestStaleIfErrorKeepsCopiesInServiceWhileTheLinkIsDown(t *testing.T) {
	f := newFleet(t)
	f.storeOptions.MaxLag = 300 * time.Millisecond
	a := f.start(ifError)
	f.write("k", "v0")
	a.wantGet("k", "v0")
	a.fail(anything)
	eventually(t, "a stale answer", func() bool { return a.info("k") == "v0 memory true <nil>" })
	f.write("k", "v1")
	a.awaitValue("k", "v1")
}

func TestLocalTTLShortensNoStaleWindow(t *testing.T) {
	f := newFleet(t)
	a := f.start(ifError, func(o *options) { o.TTL, o.SoftTimeout = shortTTL, time.Hour })
	f.write("k", "v0")
	a.wantGet("k", "v0")
	time.Sleep(shortTTL)
	check(t, f.redis.FlushAll(t.Context()).Err())
	failingLoad(f)
	equal(t, "read", a.info("k"), "v0 memory true <nil>")
}

func TestLifetimeHoldsInRedisToo(t *testing.T) {
	f := newFleet(t)
	a := f.start(revalidating, func(o *options) {
		o.Lifetime = func(key, _ string) time.Duration {
			return map[string]time.Duration{"token": time.Minute, "plain": math.MaxInt64}[key]
		}
	})
	for key, want := range map[string]time.Duration{"token": time.Minute, "plain": 2 * time.Hour, "uncached": 0} {
		f.write(key, "v")
		a.wantGet(key, "v")
		if ttl := max(0, f.redis.PTTL(t.Context(), "larder:c:"+key).Val()); ttl > want+time.Second || ttl < want-patience {
			t.Errorf("%s stays in Redis for %v, want %v", key, ttl, want)
		}
	}
}

func TestPassiveReadUsesRedisButStoresNothing(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	f.write("shared", "v")
	f.write("cold", "v")
	f.start().wantGet("shared", "v")
	values, err := a.GetMany(larder.Passive(t.Context()), []string{"shared", "cold"})
	check(t, err)
	equal(t, "values", len(values), 2)
	f.wantLoads(2)
	equal(t, "copies", a.Stats().Entries, 0)
	equal(t, "keys in Redis", f.redis.Exists(t.Context(), "larder:c:cold").Val(), 0)
}

func (f *fleet) batched(o *options) {
	o.Load = nil
	o.LoadMany = func(ctx context.Context, keys []string) (map[string]string, error) {
		values := map[string]string{}
		for _, key := range keys {
			if v, err := f.load(ctx, key); err == nil {
				values[key] = v
			} else if !errors.Is(err, larder.ErrNotFound) {
				return nil, err
			}
		}
		return values, nil
	}
}

func (p *process) startGetMany(keys ...string) *call {
	return begin(p.t, func() (string, error) {
		values, err := p.GetMany(p.t.Context(), keys)
		return fmt.Sprint(values), err
	})
}

func TestBatchTakesOneRoundTripForEachStep(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(f.batched), f.start(f.batched)
	var keys []string
	for i := range 100 {
		keys = append(keys, strconv.Itoa(i))
		f.write(keys[i], "v")
	}
	for _, p := range []*process{a, b} {
		values, err := p.GetMany(t.Context(), keys)
		check(t, err)
		equal(t, "values", len(values), 100)
	}
	equal(t, "B's round trips", len(b.sent(runs(eraScript))), 1)
	equal(t, "A's, besides renewals", len(a.sent(runs(eraScript)))-len(a.sent(runs(renewScript)))/100, 3)
}

func TestBatchesThatOverlapInTwoProcessesLoadEachKeyOnce(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(f.batched), f.start(f.batched)
	for _, key := range []string{"1", "2", "3"} {
		f.write(key, "v"+key)
	}
	loadA := f.holdLoad()
	first := a.startGetMany("1", "2")
	loadA.await()
	loadB := f.holdLoad()
	second := b.startGetMany("2", "3")
	loadB.await()
	loadA.open()
	loadB.open()
	first.want("map[1:v1 2:v2]")
	second.want("map[2:v2 3:v3]")
	f.wantLoads(3)
}
