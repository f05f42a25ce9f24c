package redisstore

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
)

func TestNewProcessStartsWithTheFleetsHottestKeys(t *testing.T) {
	f := newFleet(t)
	old := f.start(func(o *options) { o.WarmStart = true })
	for i := range 100 {
		key := strconv.Itoa(i)
		f.write(key, "v")
		for range 1 + 10*(i/90) {
			old.wantGet(key, "v")
		}
	}
	check(t, old.Close())
	check(t, f.redis.Del(t.Context(), "larder:c:99").Err())

	fresh := f.start(func(o *options) { o.WarmStart, o.MaxEntries = true, 10 })
	check(t, fresh.Ready(t.Context()))
	for i := 90; i < 99; i++ {
		equal(t, "read", fresh.info(strconv.Itoa(i)), "v memory false <nil>")
	}
	f.wantLoads(100)
}

func TestReadyIsBoundedWhenRedisIsSilent(t *testing.T) {
	f := newFleet(t)
	s, w := f.newStore()
	w.holdRequest(func(cmd redis.Cmder) bool { return cmd.Name() == "hvals" })
	c := open(t, s, options{Name: "c", WarmStart: true})
	wantErr(t, c.Ready(cancelled()), context.Canceled)
	begin(t, func() (string, error) { return "", c.Ready(t.Context()) }).want("")
}

// filtered lists the source's keys. Each build passes one of the gates, after it has read them.
func (f *fleet) filtered(gates ...*gate) func(*options) {
	return func(o *options) {
		o.KnownKeys = func(context.Context) iter.Seq2[string, error] {
			f.mu.Lock()
			keys := slices.Collect(maps.Keys(f.rows))
			f.mu.Unlock()
			if len(gates) > 0 {
				gates[0].pass()
				gates = gates[1:]
			}
			return func(yield func(string, error) bool) {
				for _, key := range keys {
					if !yield(key, nil) {
						return
					}
				}
			}
		}
	}
}

func (p *process) awaitFilter() {
	p.t.Helper()
	before := p.Stats().Filtered
	eventually(p.t, "the filter", func() bool {
		p.startGet("made up").wantErr(larder.ErrNotFound)
		return p.Stats().Filtered > before
	})
}

func TestFilterStopsMadeUpKeysBeforeRedis(t *testing.T) {
	f := newFleet(t)
	for i := range 1000 {
		f.write(strconv.Itoa(i), "v")
	}
	a := f.start(f.filtered())
	a.awaitFilter()
	forEachKey(t, 1000, func(key string) error { _, err := a.Get(t.Context(), key); return err })

	before := len(a.sent(reads))
	for i := range 10_000 {
		_, err := a.Get(t.Context(), "made up "+strconv.Itoa(i))
		wantErr(t, err, larder.ErrNotFound)
	}
	equal(t, "under 1% reached Redis", len(a.sent(reads))-before < 100, true)
}

func TestInvalidatedKeyJoinsEveryFilterEvenDuringItsBuild(t *testing.T) {
	f := newFleet(t)
	build := newGate(t)
	a, b := f.start(f.filtered()), f.start(f.filtered(build))
	a.awaitFilter()
	build.await()

	f.write("new", "v")
	a.invalidate("new")
	b.sync()
	build.open()
	b.awaitFilter()
	a.wantGet("new", "v")
	b.wantGet("new", "v")
}

func TestFilterIsNotTrustedAfterAGapUntilItIsRebuilt(t *testing.T) {
	for _, when := range []string{"after the build", "during the build"} {
		t.Run(when, func(t *testing.T) {
			f := newFleet(t)
			first, second := newGate(t), newGate(t)
			a := f.start(f.filtered(first, second))
			if first.await(); when == "after the build" {
				first.open()
				a.awaitFilter()
			}

			a.deafen()
			f.write("new", "v")
			f.write("newer", "v")
			f.start().invalidate("new", "newer")
			a.cutLink()
			a.awaitLink()
			first.open()
			second.await()
			a.wantGet("new", "v")

			second.open()
			a.awaitFilter()
			a.wantGet("newer", "v")
		})
	}
}

func TestFilterIsNotTrustedPastMaxLagOrItsMaxAge(t *testing.T) {
	const bound = 500 * time.Millisecond
	for _, limit := range []string{"MaxLag", "KnownKeysMaxAge"} {
		t.Run(limit, func(t *testing.T) {
			f := newFleet(t)
			maxAge := bound
			if limit == "MaxLag" {
				f.storeOptions.MaxLag, maxAge = bound, 0
			}
			var frozen atomic.Bool
			a := f.start(f.filtered(), func(o *options) {
				list := o.KnownKeys
				o.KnownKeysMaxAge, o.KnownKeys = maxAge, func(ctx context.Context) iter.Seq2[string, error] {
					if frozen.Load() {
						<-t.Context().Done()
					}
					return list(ctx)
				}
			})
			a.awaitFilter()
			frozen.Store(true)
			if limit == "MaxLag" {
				a.deafen()
			}
			f.write("new", "v")
			time.Sleep(bound)
			a.wantGet("new", "v")
		})
	}
}
