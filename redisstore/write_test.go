package redisstore

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
)

func TestOwnInvalidationNeedsNoMessage(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	f.write("k", "v0")
	a.wantGet("k", "v0")
	a.delayMessages()
	f.write("k", "v1")
	a.invalidate("k")
	a.wantGet("k", "v1")
}

func TestInvalidationWithACancelledContextIsDelivered(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	f.write("k", "v0")
	a.wantGet("k", "v0")
	b.wantGet("k", "v0")

	f.write("k", "v1")
	wantErr(t, a.Invalidate(cancelled(), "k"), larder.ErrPending)
	a.wantGet("k", "v1")
	eventually(t, "delivery", func() bool { return b.Stats().Entries == 0 })
	b.wantGet("k", "v1")
}

func TestBurstOfInvalidationsIsAppliedInFull(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	var all []string
	for i := range 2000 {
		all = append(all, strconv.Itoa(i))
		f.write(all[i], "v")
	}
	for _, burst := range []func(){
		func() { forEachKey(t, len(all), func(key string) error { return a.Invalidate(t.Context(), key) }) },
		func() { a.invalidate(all...) },
	} {
		forEachKey(t, len(all), func(key string) error { _, err := b.Get(t.Context(), key); return err })
		equal(t, "copies before", b.Stats().Entries, len(all))
		burst()
		b.sync()
		equal(t, "copies after", b.Stats().Entries, 0)
		equal(t, "keys in Redis, the era's included", f.redis.DBSize(t.Context()).Val(), 1)
	}
}

func TestBadKeyDoesNotHoldUpTheOthers(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	f.write("k", "v0")
	a.wantGet("k", "v0")
	f.write("k", "v1")
	err := a.Invalidate(t.Context(), strings.Repeat("x", 5000), "k")
	if err == nil || !strings.Contains(err.Error(), "4096") {
		t.Fatalf("error = %v, want the limit in it", err)
	}
	f.start().wantGet("k", "v1")
}

func TestSyncWaitsForEarlierMessages(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	f.write("k", "v0")
	a.wantGet("k", "v0")

	messages := a.delayMessages()
	f.write("k", "v1")
	b.invalidate("k")
	reply := a.holdReply(runs(heartbeatScript))
	read := begin(t, func() (string, error) {
		if err := a.store.Sync(t.Context()); err != nil {
			return "", err
		}
		return a.Get(t.Context(), "k")
	})
	reply.await()
	reply.open()
	a.wantGet("k", "v0")
	messages.open()
	read.want("v1")
}

func TestSyncSharesOnlyAHeartbeatThatHasNotLeft(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	link := a.store.only.node.link

	var sent []*heartbeat
	for range a.fewestWorkers() {
		request := a.holdRequest(runs(heartbeatScript))
		defer request.open()
		sent = append(sent, link.join())
		request.await()
	}
	first, second := link.join(), link.join()
	equal(t, "late callers share a heartbeat", first == second, true)
	equal(t, "a late caller shares one that has left", first == sent[len(sent)-1] && first.parcel.taken.Load(), false)
}

func TestSetReachesEveryProcess(t *testing.T) {
	for name, tiers := range map[string]larder.Tiers{"Both": larder.Both, "RedisOnly": larder.RedisOnly} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			all := f.startMany(2, noLoader, func(o *options) { o.Tiers = tiers })
			all[1].startGet("k").wantErr(larder.ErrNotFound)
			for i := range 4 {
				v := fmt.Sprint("v", i)
				check(t, all[i%2].Set(t.Context(), "k", v))
				for _, p := range all {
					p.sync()
					p.wantGet("k", v)
				}
			}
		})
	}
}

func TestLocalOnlySetInvalidatesTheOthers(t *testing.T) {
	f := newFleet(t)
	all := f.startMany(2, noLoader, func(o *options) { o.Tiers = larder.LocalOnly })
	a, b := all[0], all[1]
	check(t, a.Set(t.Context(), "k", "a's"))
	check(t, b.Set(t.Context(), "k", "b's"))
	a.sync()
	b.sync()
	a.startGet("k").wantErr(larder.ErrNotFound)
	b.wantGet("k", "b's")
}

func TestReaderSeesNoGapInTheMiddleOfASet(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(noLoader), f.start(noLoader)
	check(t, a.Set(t.Context(), "k", "v1"))

	fill := a.holdRequest(runs(fillScript))
	set := begin(t, func() (string, error) { return "", a.Set(t.Context(), "k", "v2") })
	fill.await()
	get := b.startGet("k")
	b.awaitLeaseWait()
	fill.open()
	set.want("")
	get.want("v2")
}

func TestRacingSetsInOneProcessLeaveItAgreeingWithRedis(t *testing.T) {
	f := newFleet(t)
	a := f.start(noLoader)
	request := a.holdRequest(runs(replaceScript))
	late := begin(t, func() (string, error) { return "", a.Set(t.Context(), "k", "lands last") })
	request.await()
	check(t, a.Set(t.Context(), "k", "lands first"))
	request.open()
	late.want("")

	a.wantGet("k", "lands last")
	f.start(noLoader).wantGet("k", "lands last")
}

func TestSetThatCannotStoreItsValueStillRemovesTheOldOne(t *testing.T) {
	for value, want := range map[string]string{"bad": "cannot encode", "longer than the limit": "MaxValueBytes"} {
		t.Run(want, func(t *testing.T) {
			f := newFleet(t)
			all := f.startMany(2, noLoader, func(o *options) {
				o.Codec, o.MaxValueBytes = refusingCodec{larder.JSON[string]()}, 8
			})
			check(t, all[0].Set(t.Context(), "k", "old"))
			all[1].wantGet("k", "old")
			if err := all[0].Set(t.Context(), "k", value); err == nil || !strings.Contains(err.Error(), want) {
				t.Fatalf("error = %v, want %q in it", err, want)
			}
			for _, p := range all {
				p.sync()
				p.startGet("k").wantErr(larder.ErrNotFound)
			}
		})
	}
}

func TestSetWhoseFillFailsKeepsNoCopy(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(noLoader), f.start(noLoader)
	reply := a.holdReply(runs(replaceScript))
	set := begin(t, func() (string, error) { return "", a.Set(t.Context(), "k", "v1") })
	reply.await()
	check(t, b.Set(t.Context(), "k", "v2"))
	a.sync()
	a.fail(runs(fillScript))
	reply.open()
	set.wantErr(errInjected)
	a.wantGet("k", "v2")
}

func TestSetSurvivesADuplicateOfItsOwnRequest(t *testing.T) {
	f := newFleet(t)
	a := f.start(noLoader)
	fill := a.holdRequest(runs(fillScript))
	set := begin(t, func() (string, error) { return "", a.Set(t.Context(), "k", "v") })
	fill.await()
	f.resend(a.sent(runs(replaceScript)))
	fill.open()
	set.want("")
	f.start(noLoader).wantGet("k", "v")
}

func TestPageIsNotRebuiltFromAProductOfTheSameInvalidation(t *testing.T) {
	f := newFleet(t)
	var a *process
	a = f.start(func(o *options) {
		o.Load = func(ctx context.Context, key string) (string, error) {
			if key == "page" {
				return a.Get(ctx, "product")
			}
			return f.load(ctx, key)
		}
	})
	f.write("product", "v0")
	a.wantGet("product", "v0")

	f.write("product", "v1")
	reply := a.holdReply(runs(invalidateScript))
	invalidation := begin(t, func() (string, error) { return "", a.Invalidate(t.Context(), "product", "page") })
	reply.await()
	a.wantGet("page", "v1")
	reply.open()
	invalidation.want("")
}

func TestInvalidationsLandInTheOrderOfTheirCalls(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	pages := a.pages()

	a.fail(func(cmd redis.Cmder) bool { return !runs(heartbeatScript)(cmd) })
	for range 2 {
		wantErr(t, a.Invalidate(cancelled(), "k"), larder.ErrPending)
		wantErr(t, pages.Invalidate(cancelled(), "k"), larder.ErrPending)
	}
	eventually(t, "the first retry to fail", func() bool { return a.failureCount() > 0 })
	a.fail(nil)
	eventually(t, "a later invalidation", func() bool { return pages.Invalidate(t.Context(), "later") == nil })

	var order []string
	for _, cmd := range a.sent(runs(invalidateScript)) {
		order = append(order, cmd.Args()[3].(string))
	}
	equal(t, "order", strings.Join(order[:4], " "), "larder:c:k larder:page:k larder:c:k larder:page:k")
}

func TestSyncOutlivesTheLossOfItsHeartbeat(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	a.deafen()
	beats := len(a.sent(runs(heartbeatScript)))
	sync := begin(t, func() (string, error) { return "", a.store.Sync(t.Context()) })
	eventually(t, "the heartbeat", func() bool { return len(a.sent(runs(heartbeatScript))) > beats })
	a.cutLink()
	if _, err := sync.result(); err != nil {
		wantErr(t, err, errLinkDown)
	}
}
