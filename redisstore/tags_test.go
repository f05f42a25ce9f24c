package redisstore

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
)

// tagged takes a value's tags from the value itself: "v0@a@b" has a and b.
func tagged(o *options) {
	o.Tags = func(_, value string) []string { return strings.Split(value, "@")[1:] }
}

func (p *process) invalidateTags(tags ...string) {
	p.t.Helper()
	check(p.t, p.InvalidateTags(p.t.Context(), tags...))
}

// groupInvalidations are the calls that cover a value tagged "t" without naming its key.
var groupInvalidations = map[string]func(context.Context, *process) error{
	"InvalidateTags":       func(ctx context.Context, p *process) error { return p.InvalidateTags(ctx, "t") },
	"Clear":                func(ctx context.Context, p *process) error { return p.Clear(ctx) },
	"Store.InvalidateTags": func(ctx context.Context, p *process) error { return p.store.InvalidateTags(ctx, "c", "t") },
	"Store.Clear":          func(ctx context.Context, p *process) error { return p.store.Clear(ctx, "c") },
}

func forEachGroupInvalidation(t *testing.T, test func(t *testing.T, f *fleet, invalidate func(*process) error)) {
	for name, invalidate := range groupInvalidations {
		t.Run(name, func(t *testing.T) {
			test(t, newFleet(t), func(p *process) error { return invalidate(t.Context(), p) })
		})
	}
}

func TestGroupInvalidationReachesEveryProcessAndSchema(t *testing.T) {
	forEachGroupInvalidation(t, func(t *testing.T, f *fleet, invalidate func(*process) error) {
		all := []*process{
			f.start(tagged), f.start(tagged),
			f.start(tagged, func(o *options) { o.Version = "2" }),
			f.start(tagged, func(o *options) { o.Tiers = larder.LocalOnly }),
			f.start(), // A build from before the cache had tags.
		}
		f.write("k", "v0@t")
		for _, p := range all {
			p.wantGet("k", "v0@t")
		}
		f.write("k", "v1@t")
		all[0].delayMessages()
		check(t, invalidate(all[0]))
		all[0].wantGet("k", "v1@t")
		for _, p := range all[1:] {
			p.sync()
			p.wantGet("k", "v1@t")
		}
	})
}

func TestGroupInvalidationThatRedisMissedIsOwed(t *testing.T) {
	forEachGroupInvalidation(t, func(t *testing.T, f *fleet, invalidate func(*process) error) {
		a, b := f.start(tagged), f.start(tagged)
		f.write("k", "v0@t")
		a.wantGet("k", "v0@t")
		b.wantGet("k", "v0@t")

		f.write("k", "v1@t")
		a.fail(func(cmd redis.Cmder) bool { return runs(untagScript)(cmd) || runs(invalidateScript)(cmd) })
		wantErr(t, invalidate(a), larder.ErrPending)
		a.wantGet("k", "v1@t")
		a.fail(nil)
		a.awaitDebtsPaid()
		b.sync()
		b.wantGet("k", "v1@t")
	})
}

func TestGroupInvalidationDiscardsAHeldRefresh(t *testing.T) {
	forEachGroupInvalidation(t, func(t *testing.T, f *fleet, invalidate func(*process) error) {
		f.write("k", "v0@t")
		f.start(tagged, revalidating, func(o *options) { o.TTL = shortTTL }).wantGet("k", "v0@t")
		time.Sleep(shortTTL)
		f.write("k", "v1@t")
		a, b := f.start(tagged, revalidating), f.start(tagged, revalidating)
		load := f.holdLoad()
		a.wantGet("k", "v0@t")
		load.await()

		f.write("k", "v2@t")
		check(t, invalidate(b))
		a.sync()
		load.open()
		a.wantGet("k", "v2@t")
		b.wantGet("k", "v2@t")
	})
}

func TestTagLeavesOtherEntriesAlone(t *testing.T) {
	f := newFleet(t)
	a := f.start(tagged)
	values := map[string]string{"other": "v@u@ @", "none": "v"}
	for _, p := range []*process{a, a, nil} {
		if p == nil {
			p = f.start(tagged)
		}
		for key, value := range values {
			f.write(key, value)
			p.wantGet(key, value)
		}
		a.invalidateTags("t")
		a.sync()
	}
	f.wantLoads(2)
	equal(t, "A's reads of Redis", len(a.sent(reads)), 2)
}

func TestRule13TagKnownOnlyAfterTheLoadStillCoversIt(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(tagged), f.start(tagged)
	f.write("k", "v0@t")
	load := f.holdLoad()
	slow := a.startGet("k")
	load.await()
	f.write("k", "v1@t")
	b.invalidateTags("t")
	load.open()
	slow.want("v0@t")

	f.start(tagged).wantGet("k", "v1@t") // It started after the invalidation, and heard nothing.
	a.sync()
	a.wantGet("k", "v1@t")
}

func TestRule13LateCallerChecksTheFlightsTags(t *testing.T) {
	for value, want := range map[string]string{"v0@t": "new", "v0@u": "v0@u", "": "new"} {
		t.Run(value, func(t *testing.T) {
			f := newFleet(t)
			a := f.start(tagged)
			if value != "" {
				f.write("k", value)
			}
			load := f.holdLoad()
			a.startGet("k")
			load.await()
			f.write("k", "new")
			a.invalidateTags("t")
			late := a.startGet("k")
			eventually(t, "the late caller", func() bool { return a.Stats().Coalesced == 1 })
			load.open()
			late.want(want)
		})
	}
}

func TestRule13EvictedRecordMakesNoEntryValid(t *testing.T) {
	f := newFleet(t)
	a := f.start(tagged)
	f.write("k", "v0@t")
	f.write("sibling", "v@t")
	a.wantGet("k", "v0@t")
	f.write("k", "v1@t")
	a.invalidateTags("t")
	a.wantGet("sibling", "v@t")

	equal(t, "records evicted", f.redis.Del(t.Context(), "larder:c#tag:t").Val(), 1)
	b := f.start(tagged)
	b.wantGet("sibling", "v@t")
	b.wantGet("k", "v1@t")
}

func TestRule13AnyTagVoidsAbsences(t *testing.T) {
	f := newFleet(t)
	all := f.startMany(2, tagged, func(o *options) { o.NotFoundTTL = time.Hour })
	for _, p := range all {
		p.startGet("k").wantErr(larder.ErrNotFound)
	}
	f.write("k", "v@t")
	all[0].invalidateTags("t")
	all[1].sync()
	all[1].wantGet("k", "v@t")
	all[0].wantGet("k", "v@t")
}

func TestProcessThatMissedATagsMessageReloads(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(tagged), f.start(tagged)
	f.write("k", "v0@t")
	b.wantGet("k", "v0@t")
	b.deafen()
	f.write("k", "v1@t")
	a.invalidateTags("t")
	b.cutLink()
	b.awaitLink()
	b.wantGet("k", "v1@t")
}

func TestEntriesWrittenAtOnceWithOneTagAllMiss(t *testing.T) {
	f := newFleet(t)
	all := f.startMany(2, tagged, noLoader)
	forEachKey(t, 100, func(key string) error { return all[len(key)%2].Set(t.Context(), key, "v@t") })
	all[0].wantGet("7", "v@t")
	all[0].invalidateTags("t")
	for _, p := range all {
		p.sync()
		for i := range 100 {
			p.startGet(strconv.Itoa(i)).wantErr(larder.ErrNotFound)
		}
	}
}

func TestTagRecordsExpireWithTheirEntries(t *testing.T) {
	f := newFleet(t)
	a := f.start(tagged, f.batched, func(o *options) { o.TTL = 500 * time.Millisecond })
	var keys, tags []string
	for i := range 10_000 {
		keys, tags = append(keys, strconv.Itoa(i)), append(tags, fmt.Sprint("tag", i))
		f.write(keys[i], "v@"+tags[i])
	}
	_, err := a.GetMany(t.Context(), keys)
	check(t, err)
	equal(t, "tags given records", len(a.sent(runs(vouchScript))), len(keys))
	a.invalidateTags(tags[:5000]...)
	eventually(t, "Redis to be empty", func() bool { return f.redis.DBSize(t.Context()).Val() == 0 })
}

func TestOnlyTaggedEntriesOlderThanAnInvalidationCostASecondRoundTrip(t *testing.T) {
	f := newFleet(t)
	a := f.start(tagged)
	f.write("tagged", "v@t")
	f.write("plain", "v")
	a.wantGet("tagged", "v@t")
	a.wantGet("plain", "v")
	roundTrips := func(key string) int {
		p := f.start(tagged)
		_, err := p.Get(t.Context(), key)
		check(t, err)
		return len(p.sent(runs(eraScript)))
	}
	equal(t, "before any invalidation", roundTrips("tagged"), 1)
	a.invalidateTags("other")
	equal(t, "with no tags", roundTrips("plain"), 1)
	equal(t, "with a tag", roundTrips("tagged"), 2)
}

func TestFullRedisStillTakesTagInvalidations(t *testing.T) {
	f := newFleet(t, "--maxmemory-policy", "noeviction")
	a, b := f.start(tagged), f.start(tagged) // Redis 8 refuses new subscribers when it is full.
	f.write("k", "v0@t")
	a.wantGet("k", "v0@t")
	check(t, f.redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
	f.write("k", "v1@t")
	a.invalidateTags("t", "one with no record")
	b.wantGet("k", "v1@t")
}

func TestGroupInvalidationVoidsTheFilter(t *testing.T) {
	forEachGroupInvalidation(t, func(t *testing.T, f *fleet, invalidate func(*process) error) {
		a := f.start(tagged, f.filtered())
		a.awaitFilter()
		f.write("new", "v@t")
		check(t, invalidate(f.start(tagged)))
		a.sync()
		a.wantGet("new", "v@t")
	})
}

func TestWriterInvalidatesByNameWithoutTheValueType(t *testing.T) {
	type key struct {
		Tenant string
		ID     int64
	}
	f := newFleet(t)
	s, _ := f.newStore()
	writer, _ := f.newStore()
	c := open(t, s, larder.Options[key, string]{Name: "product"})
	for _, tc := range []struct {
		store *Store
		key   any
	}{{writer, key{"a:b", 1}}, {writer, []string{"a:b", "1"}}, {s, key{"a:b", 1}}} {
		check(t, c.Set(t.Context(), key{"a:b", 1}, "v"))
		ctx, send := larder.Defer(t.Context())
		check(t, tc.store.Invalidate(ctx, "product", tc.key))
		equal(t, "keys in Redis before send", f.redis.Exists(ctx, "larder:product:a%3Ab:1").Val(), 1)
		check(t, send())
		check(t, s.Sync(t.Context()))
		_, err := c.Get(t.Context(), key{"a:b", 1})
		wantErr(t, err, larder.ErrNotFound)
	}
	for want, err := range map[string]error{
		"cache name": writer.Clear(t.Context(), "a:b"),
		"[]int":      writer.Invalidate(t.Context(), "product", []int{1}),
		"4096":       writer.InvalidateTags(t.Context(), "product", strings.Repeat("x", 4097)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q in it", err, want)
		}
	}
}

func TestDeferredInvalidationReachesACacheThatWasReopened(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	ctx, send := larder.Defer(t.Context())
	check(t, a.Invalidate(ctx, "k"))
	check(t, a.Close())
	a.Cache = open(t, a.store, options{Name: "c", Load: f.load})
	f.write("k", "v0")
	a.wantGet("k", "v0")
	f.write("k", "v1")
	check(t, send())
	a.wantGet("k", "v1")
}

func TestSetThatAGroupInvalidationOvertakesKeepsNoCopy(t *testing.T) {
	forEachGroupInvalidation(t, func(t *testing.T, f *fleet, invalidate func(*process) error) {
		a, b := f.start(noLoader), f.start(noLoader)
		reply := a.holdReply(runs(replaceScript))
		set := begin(t, func() (string, error) { return "", a.Set(t.Context(), "k", "v") })
		reply.await()
		check(t, invalidate(b))
		a.sync()
		reply.open()
		set.want("")
		a.startGet("k").wantErr(larder.ErrNotFound)
	})
}
