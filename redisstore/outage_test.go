package redisstore

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/larder/larder"
)

func TestServiceStartsWhileRedisIsDown(t *testing.T) {
	f := newFleet(t)
	f.server.Stop()
	f.storeOptions.Timeout = 0
	s, _ := f.newStore()
	c := open(t, s, options{Name: "c", Load: f.load})
	get := func() (string, error) { return c.Get(t.Context(), "k") }

	f.write("k", "v0")
	begin(t, get).want("v0")
	f.write("k", "v1")
	wantErr(t, c.Invalidate(t.Context(), "k"), larder.ErrPending)
	begin(t, get).want("v1")
	if s.Sync(t.Context()) == nil {
		t.Fatal("Sync succeeded without Redis")
	}

	f.server.Start()
	eventually(t, "the link and the retry", func() bool { return s.Sync(t.Context()) == nil && !s.ledger.owes("c", "k", 1) })
}

func TestReadsAndInvalidationsOutliveAFrozenRedis(t *testing.T) {
	f := newFleet(t)
	b := f.start()
	f.storeOptions.Timeout = 0
	a := f.start()
	f.write("k", "v0")
	b.wantGet("k", "v0")

	f.server.Freeze()
	forEachKey(t, 64, func(key string) error {
		f.write(key, "v")
		_, err := a.Get(t.Context(), key)
		return err
	})
	equal(t, "Redis errors", a.Stats().RedisErrors, 64)
	f.write("k", "v1")
	wantErr(t, a.Invalidate(t.Context(), "k"), larder.ErrPending)
	a.wantGet("k", "v1")

	f.server.Thaw()
	a.awaitDebtsPaid()
	b.sync()
	b.wantGet("k", "v1")
}

func TestWithoutRedisLoadsAreCappedThenQueuedThenShed(t *testing.T) {
	f := newFleet(t)
	a := f.start(func(o *options) { o.MaxLoads, o.MaxQueuedLoads = 1, 1 })
	a.fail(anything)
	for _, key := range []string{"running", "x", "y"} {
		f.write(key, "v")
	}
	load := f.holdLoad()
	running := a.startGet("running")
	load.await()
	x, y := a.startGet("x"), a.startGet("y")
	select {
	case <-x.done:
	case <-y.done:
		x, y = y, x
	}
	x.wantErr(larder.ErrOverloaded)
	f.wantLoads(1)

	load.open()
	running.want("v")
	y.want("v")
}

func TestOutageIsNotMistakenForAbsenceWhenThereIsNoSource(t *testing.T) {
	f := newFleet(t)
	a := f.start(noLoader)
	a.fail(anything)
	a.startGet("k").wantErr(errInjected)
}

func TestTooManyDebtsBecomeAClear(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	f.write("k", "v0")
	b.wantGet("k", "v0")

	f.write("k", "v1")
	a.fail(anything)
	wantErr(t, a.Invalidate(t.Context(), "k"), larder.ErrPending)
	many := make([]string, maxOwed)
	for i := range many {
		many[i] = strconv.Itoa(i)
	}
	wantErr(t, a.Invalidate(t.Context(), many...), larder.ErrPending)
	a.fail(runs(invalidateScript))
	a.wantGet("k", "v1")

	a.fail(nil)
	a.awaitDebtsPaid()
	equal(t, "deletes sent", len(a.sent(runs(invalidateScript))), 1)
	b.sync()
	b.wantGet("k", "v1")
}

func TestCloseDeliversWhatIsOwedOrSaysThatItCouldNot(t *testing.T) {
	f := newFleet(t)
	f.write("k", "v0")
	f.start().wantGet("k", "v0")
	f.write("k", "v1")

	cutOff, restored := f.start(), f.start()
	for _, p := range []*process{cutOff, restored} {
		p.fail(anything)
		wantErr(t, p.Invalidate(t.Context(), "k"), larder.ErrPending)
	}
	if err := cutOff.store.Close(); err == nil || !strings.Contains(err.Error(), "1 undelivered") {
		t.Fatalf("Close = %v, want what is undelivered", err)
	}
	wantErr(t, cutOff.Invalidate(t.Context(), "k"), larder.ErrClosed)
	wantErr(t, cutOff.store.Sync(t.Context()), larder.ErrClosed)

	restored.fail(nil)
	check(t, restored.store.Close())
	f.start().wantGet("k", "v1")
}

func TestFlushedScriptsAreLoadedAgain(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	f.write("k", "v")
	check(t, f.redis.ScriptFlush(t.Context()).Err())
	a.wantGet("k", "v")
	check(t, f.redis.ScriptFlush(t.Context()).Err())
	a.invalidate("k")
	equal(t, "Redis errors", a.Stats().RedisErrors, 0)
}

func TestFullRedisStillTakesInvalidations(t *testing.T) {
	f := newFleet(t, "--maxmemory-policy", "noeviction")
	a, b := f.start(), f.start()
	f.write("k", "v0")
	b.wantGet("k", "v0")
	check(t, f.redis.ConfigSet(t.Context(), "maxmemory", "1").Err())

	f.write("k", "v1")
	a.invalidate("k")
	b.sync()
	b.wantGet("k", "v1")
	equal(t, "Redis errors", b.Stats().RedisErrors, 1)
}

func TestRestartFromAnOldSnapshotBringsNoValueBack(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	f.write("k", "v0")
	a.wantGet("k", "v0")
	check(t, f.redis.Save(t.Context()).Err())
	f.write("k", "v1")
	a.invalidate("k")

	f.server.Stop()
	f.server.Start()
	equal(t, "the deleted key is back in Redis", f.redis.Exists(t.Context(), "larder:c:k").Val(), 1)
	a.awaitLink()
	a.wantGet("k", "v1")
}

func TestLinkThatGoesSilentIsReplaced(t *testing.T) {
	f := newFleet(t)
	f.storeOptions.MaxLag = 200 * time.Millisecond
	a := f.start()
	a.locked(func() { a.links = nil }) // This connection hears nothing more, and the next one works.
	a.awaitLink()
}
