package redisstore

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/flight"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

func TestFleetLoadsAColdKeyOnce(t *testing.T) {
	f := newFleet(t)
	all := f.startMany(30)
	f.write("k", "v")
	var calls []*call
	for range 100 {
		for _, p := range all {
			calls = append(calls, p.startGet("k"))
		}
	}
	for _, c := range calls {
		c.want("v")
	}
	f.wantLoads(1)
}

func TestFillWakesOnlyThoseWhoWait(t *testing.T) {
	for _, waiters := range []int{0, 3, 4, 10} {
		t.Run(strconv.Itoa(waiters), func(t *testing.T) {
			f := newFleet(t)
			all, events := f.startMany(2+waiters), "larder:#events:0"
			sub := closing(t, f.redis.PSubscribe(t.Context(), events+"*"))
			_, err := sub.Receive(t.Context())
			check(t, err)

			f.write("a:key", "v")
			load := f.holdLoad()
			calls := herd(all[:1+waiters], 1, "a:key", load)
			var want, got []string
			for _, p := range all[1 : 1+waiters] {
				want = append(want, events+":"+p.store.id)
				eventually(t, "the waiter to be listed", func() bool { return len(p.sent(runs(watchScript))) > 0 || len(p.sent(reads)) > 1 })
			}
			if waiters > 3 {
				want = []string{events}
			}
			load.open()
			for _, c := range calls {
				c.want("v")
			}

			check(t, f.redis.Publish(t.Context(), events+":end", "").Err())
			for {
				m, err := sub.ReceiveMessage(t.Context())
				if check(t, err); m.Payload == "" {
					break
				}
				equal(t, "message", m.Payload, "1 wake "+all[0].store.id+" c a%3Akey")
				got = append(got, m.Channel)
			}
			equal(t, "channels", strings.Join(got, " "), strings.Join(want, " "))
		})
	}
}

func TestWaiterPollsWhenTheWakeUpIsLost(t *testing.T) {
	f := newFleet(t)
	all := f.startMany(2)
	f.write("k", "v")
	all[1].deafen()
	load := f.holdLoad()
	calls := herd(all, 1, "k", load)
	load.open()
	calls[1].want("v")
	f.wantLoads(1)
}

func TestEarlierLoadCannotFillUnderALaterLease(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	f.write("k", "v1")
	firstLoad := f.holdLoad()
	first := a.startGet("k")
	firstLoad.await()

	f.write("k", "v2")
	a.invalidate("k")
	secondLoad := f.holdLoad()
	second := a.startGet("k")
	secondLoad.await()
	firstLoad.open()
	first.want("v1")

	_, found, err := f.start().Peek(t.Context(), "k")
	check(t, err)
	equal(t, "found in Redis", found, false)
	secondLoad.open()
	second.want("v2")
	f.start().wantGet("k", "v2")
}

func TestCancellingDuringTheLeaseRequestBlocksNobody(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	f.write("k", "v")

	reply := a.holdReply(runs(claimScript))
	ctx, cancel := context.WithCancel(t.Context())
	gone := begin(t, func() (string, error) { return a.Get(ctx, "k") })
	reply.await()
	cancel()
	gone.wantErr(context.Canceled)
	reply.open()

	b.wantGet("k", "v")
	equal(t, "A's loads", a.Stats().Loads, 1)
	f.wantLoads(1)
}

func TestResentClaimWinsItsOwnLease(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	f.write("k", "v")
	load := f.holdLoad()
	get := a.startGet("k")
	load.await()

	claim := a.sent(runs(claimScript))[0]
	again, err := f.redis.Do(t.Context(), claim.Args()...).StringSlice()
	check(t, err)
	if !strings.HasPrefix(again[0], "won ") {
		t.Fatalf("reply = %q", again)
	}
	load.open()
	get.want("v")
	equal(t, "rejected fills", a.Stats().RejectedFills, 0)
}

// refusingCodec cannot encode the value "bad".
type refusingCodec struct{ larder.Codec[string] }

func (c refusingCodec) Append(dst []byte, v string) ([]byte, error) {
	if v == "bad" {
		return nil, errors.New("cannot encode")
	}
	return c.Codec.Append(dst, v)
}

func TestHoweverALoadEndsItsWaitersReturnAndTheNextWorks(t *testing.T) {
	for name, tc := range map[string]struct {
		end  func() (string, error) // nil: never
		want string                 // in every waiter's error
	}{
		"error":         {func() (string, error) { return "", errors.New("boom") }, "boom"},
		"absence":       {func() (string, error) { return "", larder.ErrNotFound }, "not found"},
		"panic":         {func() (string, error) { panic("boom") }, "panic: boom"},
		"Goexit":        {func() (string, error) { runtime.Goexit(); return "", nil }, "Goexit"},
		"failed encode": {func() (string, error) { return "bad", nil }, "cannot encode"},
		"typed nil":     {func() (string, error) { return "", (*strconv.NumError)(nil) }, ""},
		"timeout":       {nil, "LoadTimeout"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			all := f.startMany(2, func(o *options) {
				o.Codec = refusingCodec{larder.JSON[string]()}
				if tc.end == nil {
					o.LoadTimeout = 2 * time.Second
				}
			})
			f.write("k", "v")
			load := f.holdLoad()
			load.then = tc.end
			calls := herd(all, 3, "k", load)
			if tc.end != nil {
				load.open()
			}
			for _, c := range calls {
				if _, err := c.result(); err == nil || !strings.Contains(err.Error(), tc.want) {
					t.Fatalf("error = %v, want %q in it", err, tc.want)
				}
			}
			f.wantLoads(1)

			all[0].wantGet("k", "v")
			equal(t, "A's waits for a lease", all[0].Stats().LeaseWaits, 0)
		})
	}
}

func TestDeadHoldersLeaseIsTakenOverByOneProcess(t *testing.T) {
	f := newFleet(t)
	all := f.startMany(5)
	f.write("k", "v")
	calls := herd(all, 1, "k", f.holdLoad())
	all[0].fail(anything)

	for _, c := range calls[1:] {
		c.want("v")
	}
	f.wantLoads(2)
}

func TestClosingTheHolderHandsItsLeaseOn(t *testing.T) {
	f := newFleet(t)
	all := f.startMany(3)
	f.write("k", "v")
	calls := herd(all, 1, "k", f.holdLoad())
	check(t, all[0].Close())

	calls[0].wantErr(larder.ErrClosed)
	calls[1].want("v")
	calls[2].want("v")
	equal(t, "releases", len(all[0].sent(runs(releaseScript))), 1)
	f.wantLoads(2)
}

func TestLoadThatOutlastsTheLeaseIsStillTheOnlyOne(t *testing.T) {
	f := newFleet(t)
	all := f.startMany(2)
	f.write("k", "v")
	load := f.holdLoad()
	calls := herd(all, 1, "k", load)
	eventually(t, "renewals past the first deadline", func() bool {
		return time.Duration(len(all[0].sent(runs(renewScript))))*renewEvery > format.LeaseMillis*time.Millisecond+2*renewEvery
	})
	load.open()
	calls[1].want("v")
	f.wantLoads(1)
}

func TestWaitForALeaseIsBoundedAndEndsInNoLoad(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start(func(o *options) { o.LoadTimeout = time.Millisecond })
	calls := herd([]*process{a, b}, 1, "k", f.holdLoad())
	calls[1].wantErr(context.DeadlineExceeded)
	f.wantLoads(1)
}

func TestKeyInvalidatedFasterThanItLoadsStillAnswers(t *testing.T) {
	f := newFleet(t)
	writer := f.start()
	var overCap atomic.Bool
	all := f.startMany(8, func(o *options) {
		var running atomic.Int32
		o.Load = func(ctx context.Context, _ string) (string, error) {
			defer running.Add(-1)
			if running.Add(1) > flight.MaxPerKey {
				overCap.Store(true)
			}
			// Every load is overtaken, twice.
			return "v", errors.Join(writer.Invalidate(ctx, "k"), writer.Invalidate(ctx, "k"))
		}
	})

	var wg sync.WaitGroup
	for _, p := range all {
		for range 8 {
			wg.Go(func() {
				for range 5 {
					if _, err := p.Get(t.Context(), "k"); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	wg.Wait()
	equal(t, "a process ran more loads of the key than its cap", overCap.Load(), false)
}

func TestWaiterThatKeepsLosingTheLeaseLoadsAlone(t *testing.T) {
	f := newFleet(t)
	a, rival := f.start(), f.start(noLoader)
	f.write("k", "v")
	// Replace deletes and leases in one step, so A never finds the lease free.
	takeLease := func() { check(t, rival.store.shelves["c"].Replace(t.Context(), &store.Ticket{Key: "k"})) }
	takeLease()

	get := a.startGet("k")
	eventually(t, "the read to give up waiting", func() bool {
		takeLease()
		return f.loadCount() > 0
	})
	get.want("v")
	equal(t, "fills", len(a.sent(runs(fillScript))), 0)
}

func TestClaimWhoseReplyIsLateLeavesNoLease(t *testing.T) {
	f := newFleet(t)
	f.storeOptions.Timeout = time.Second
	a := f.start()
	f.write("k", "v")
	a.holdReply(runs(claimScript))
	a.wantGet("k", "v")
	eventually(t, "the release", func() bool { return len(a.sent(runs(releaseScript))) > 0 })
	equal(t, "keys in Redis", f.redis.Exists(t.Context(), "larder:c:k").Val(), 0)
}

func TestCallerWhoLeavesDuringTheReadStillGetsTheKeyLoaded(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	f.write("k", "v")
	reply := a.holdReply(reads)
	ctx, cancel := context.WithCancel(t.Context())
	gone := begin(t, func() (string, error) { return a.Get(ctx, "k") })
	reply.await()
	cancel()
	gone.wantErr(context.Canceled)
	reply.open()
	eventually(t, "the copy", func() bool { return a.Stats().Entries == 1 })
}

func TestSlowRedisDoesNotTieUpTheSlots(t *testing.T) {
	f := newFleet(t)
	a := f.start(func(o *options) { o.MaxLoads = 1 })
	for _, key := range []string{"first", "held", "free"} {
		f.write(key, "v")
	}
	// The process learns that a lease takes longer than a load.
	slow := a.holdReply(runs(claimScript))
	first := a.startGet("first")
	slow.await()
	time.AfterFunc(time.Second, slow.open)
	first.want("v")

	claim := a.holdReply(runs(claimScript))
	held := a.startGet("held")
	claim.await()
	a.wantGet("free", "v")
	claim.open()
	held.want("v")
}
