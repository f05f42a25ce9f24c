package redisstore

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/larder/larder"
)

// Each test is the schedule that its rule in docs/design.md prevents.
// "make mutants" removes each rule in turn, and checks that its test fails.

func TestRule1FillNeedsItsLease(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	f.write("k", "v0")

	load := f.holdLoad()
	slow := a.startGet("k")
	load.await()
	f.write("k", "v1")
	b.invalidate("k")
	load.open()
	slow.want("v0")

	b.wantGet("k", "v1")
	a.wantGet("k", "v1")
	equal(t, "rejected fills", a.Stats().RejectedFills, 1)
}

func TestRule2CopyIsDroppedAfterRedisAnswers(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	f.write("k", "v0")
	f.start().wantGet("k", "v0")

	f.write("k", "v1")
	deletion := a.holdRequest(runs(invalidateScript))
	invalidation := begin(t, func() (string, error) { return "", a.Invalidate(t.Context(), "k") })
	deletion.await()
	a.wantGet("k", "v0")
	deletion.open()
	invalidation.want("")

	a.wantGet("k", "v1")
}

func TestRule3InvalidationDetachesTheFlight(t *testing.T) {
	for _, invalidator := range []string{"own", "heard"} {
		t.Run(invalidator, func(t *testing.T) {
			f := newFleet(t)
			a, b := f.start(), f.start()
			f.write("k", "v1")

			load := f.holdLoad()
			first := a.startGet("k")
			load.await()
			f.write("k", "v2")
			if invalidator == "own" {
				a.invalidate("k")
			} else {
				b.invalidate("k")
				a.sync()
			}
			second := a.startGet("k")
			eventually(t, "the second Get", func() bool { return a.Stats().LocalMisses == 2 })
			load.open()

			first.want("v1")
			second.want("v2")
			a.wantGet("k", "v2")
			b.wantGet("k", "v2")
			f.wantLoads(2)
		})
	}
}

func TestRule3DelayedReplyIsNotKept(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	f.write("k", "v1")
	b.wantGet("k", "v1")

	reply := a.holdReply(reads)
	slow := a.startGet("k")
	reply.await()
	f.write("k", "v2")
	b.invalidate("k")
	a.sync()
	reply.open()
	slow.want("v1")

	a.wantGet("k", "v2")
}

func TestRule4ResubscribingDiscardsCopies(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	f.write("k", "v0")
	a.wantGet("k", "v0")

	a.deafen()
	f.write("k", "v1")
	b.invalidate("k")
	a.cutLink()
	a.awaitLink()

	a.wantGet("k", "v1")
}

func TestRule5ResubscribingDetachesFlights(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	f.write("k", "v0")
	b.wantGet("k", "v0")

	a.deafen()
	reply := a.holdReply(reads)
	slow := a.startGet("k")
	reply.await()
	f.write("k", "v1")
	b.invalidate("k")
	a.cutLink()
	a.awaitLink()
	reply.open()
	slow.want("v0")

	a.wantGet("k", "v1")
}

func TestRule6RedisIsBypassedWhileADeleteIsOwed(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	f.write("k", "v0")
	a.wantGet("k", "v0")
	b.wantGet("k", "v0")

	f.write("k", "v1")
	a.fail(runs(invalidateScript))
	wantErr(t, a.Invalidate(t.Context(), "k"), larder.ErrPending)
	a.wantGet("k", "v1")

	a.fail(nil)
	a.awaitDebtsPaid()
	b.sync()
	b.wantGet("k", "v1")
}

func TestRule6LateReplyDoesNotPayANewerDebt(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	f.write("k", "v1")
	retry := a.holdReply(runs(invalidateScript))
	a.fail(runs(invalidateScript))
	wantErr(t, a.Invalidate(t.Context(), "k"), larder.ErrPending)
	a.fail(nil)
	retry.await()

	b.wantGet("k", "v1")
	f.write("k", "v2")
	a.fail(runs(invalidateScript))
	wantErr(t, a.Invalidate(cancelled(), "k"), larder.ErrPending)
	failures := a.failureCount()
	retry.open()
	eventually(t, "the late reply to be handled", func() bool {
		return a.failureCount() > failures || !a.store.ledger.owes("c", "k", 1)
	})

	a.wantGet("k", "v2")
}

func TestRule7CopyLapsesOnAHalfOpenLink(t *testing.T) {
	f := newFleet(t)
	b := f.start()
	f.storeOptions.MaxLag = 300 * time.Millisecond
	a := f.start()
	f.write("k", "v0")
	a.wantGet("k", "v0")

	a.deafen()
	f.write("k", "v1")
	b.invalidate("k")
	time.Sleep(f.storeOptions.MaxLag)

	a.wantGet("k", "v1")
}

func TestRule7FlightIsNotJoinedOnAHalfOpenLink(t *testing.T) {
	f := newFleet(t)
	b := f.start()
	f.storeOptions.MaxLag = 300 * time.Millisecond
	a := f.start()
	f.write("k", "v0")

	a.deafen()
	load := f.holdLoad()
	first := a.startGet("k")
	load.await()
	f.write("k", "v1")
	b.invalidate("k")
	time.Sleep(f.storeOptions.MaxLag)
	second := a.startGet("k")
	eventually(t, "the second Get", func() bool { return a.Stats().LocalMisses == 2 })
	load.open()

	first.want("v0")
	second.want("v1")
}

func TestRule8StalledRequestDoesNotReviveTheLease(t *testing.T) {
	for name, stalled := range map[string]*script{"claim": claimScript, "renewal": renewScript} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			a, b := f.start(), f.start()
			f.write("k", "v0")

			load := f.holdLoad()
			slow := a.startGet("k")
			load.await()
			eventually(t, "the request", func() bool { return len(a.sent(runs(stalled))) > 0 })
			f.write("k", "v1")
			b.invalidate("k")
			f.resend(a.sent(runs(stalled)))
			load.open()
			slow.want("v0")

			b.wantGet("k", "v1")
		})
	}
}

func TestRule9ResentSetDoesNotLandAfterALaterOne(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(noLoader), f.start(noLoader)
	check(t, a.Set(t.Context(), "k", "v1"))
	check(t, b.Set(t.Context(), "k", "v2"))

	f.resend(a.sent(runs(fillScript)))
	f.start(noLoader).wantGet("k", "v2")

	f.resend(a.sent(runs(replaceScript)))
	f.resend(a.sent(runs(fillScript)))
	f.start(noLoader).startGet("k").wantErr(larder.ErrNotFound)
}

func TestRule9FailedSetOwesOnlyADelete(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(noLoader), f.start(noLoader)
	check(t, a.Set(t.Context(), "k", "v1"))
	b.wantGet("k", "v1")

	a.fail(anything)
	wantErr(t, a.Set(t.Context(), "k", "v2"), larder.ErrPending)
	a.startGet("k").wantErr(larder.ErrNotFound)
	a.fail(nil)
	a.awaitDebtsPaid()

	b.sync()
	b.startGet("k").wantErr(larder.ErrNotFound)
}

func TestRule10LoaderDoesNotReadACopyThatIsAMessageBehind(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	pages := a.pages()
	f.write("k", "v0")
	a.wantGet("k", "v0")

	a.delayMessages()
	f.write("k", "v1")
	b.invalidate("k")
	a.wantGet("k", "v0")

	pages.wantGet("k", "page of v1")
}

func TestRule14WaitersShareTheHoldersError(t *testing.T) {
	f := newFleet(t)
	all := f.startMany(30)
	f.write("k", "v")

	load := f.holdLoad()
	load.then = func() (string, error) { return "", errors.New("the database is on fire") }
	calls := herd(all, 100, "k", load)
	load.open()
	for _, c := range calls {
		if _, err := c.result(); err == nil || !strings.Contains(err.Error(), "the database is on fire") {
			t.Fatalf("error = %v, want the loader's", err)
		}
	}
	f.wantLoads(1)

	all[1].wantGet("k", "v") // The error is not cached.
}

func TestRule14WaitersForAnUnsharedValueLoadInParallel(t *testing.T) {
	f := newFleet(t)
	all := f.startMany(4, func(o *options) { o.MaxValueBytes = 8 })
	f.write("k", "longer than the limit")

	first := f.holdLoad()
	calls := herd(all, 1, "k", first)
	others := []*gate{f.holdLoad(), f.holdLoad(), f.holdLoad()}
	first.open()
	for _, load := range others {
		load.await()
	}
	for _, load := range others {
		load.open()
	}
	for _, c := range calls {
		c.want("longer than the limit")
	}
}

// herd has each process read the key with many callers. It returns
// when the first process is held in load, and everyone else waits for that.
func herd(all []*process, callers int, key string, load *gate) []*call {
	var calls []*call
	for i, p := range all {
		misses := p.Stats().LocalMisses + uint64(callers)
		for range callers {
			calls = append(calls, p.startGet(key))
		}
		if i == 0 {
			load.await()
		} else {
			p.awaitLeaseWait()
		}
		eventually(p.t, "all callers", func() bool { return p.Stats().LocalMisses == misses })
	}
	return calls
}
