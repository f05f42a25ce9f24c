package redisstore

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/larder/larder"
)

func TestReadsComeFromMemoryThenRedisThenTheSource(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	f.write("k", "v")
	for range 3 {
		a.wantGet("k", "v")
		b.wantGet("k", "v")
	}
	f.wantLoads(1)
	sa, sb := a.Stats(), b.Stats()
	equal(t, "A's hits, Redis hits and loads", [3]uint64{sa.LocalHits, sa.RedisHits, sa.Loads}, [3]uint64{2, 0, 1})
	equal(t, "B's hits, Redis hits and loads", [3]uint64{sb.LocalHits, sb.RedisHits, sb.Loads}, [3]uint64{2, 1, 0})
	equal(t, "B's reads of Redis", len(b.sent(reads)), 1)
}

func TestLocalOnlyValuesNeverLeaveTheProcess(t *testing.T) {
	f := newFleet(t)
	all := f.startMany(2, func(o *options) { o.Tiers = larder.LocalOnly })
	a, b := all[0], all[1]
	f.write("k", "secret")
	a.wantGet("k", "secret")
	b.wantGet("k", "secret")
	f.wantLoads(2)
	equal(t, "keys in Redis", f.redis.DBSize(t.Context()).Val(), 0)

	f.write("k", "rotated")
	a.invalidate("k")
	b.sync()
	b.wantGet("k", "rotated")
}

func TestRedisOnlyKeepsNoCopies(t *testing.T) {
	f := newFleet(t)
	a := f.start(func(o *options) { o.Tiers = larder.RedisOnly })
	f.write("k", "v")
	for range 3 {
		a.wantGet("k", "v")
	}
	f.wantLoads(1)
	equal(t, "Redis hits", a.Stats().RedisHits, 2)
	equal(t, "entries", a.Stats().Entries, 0)
}

func TestPeekNeitherLoadsNorWaitsForALoad(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start()
	f.write("k", "v")
	peek := func(p *process) string {
		v, ok, err := p.Peek(t.Context(), "k")
		return fmt.Sprintf("%q %v %v", v, ok, err)
	}

	load := f.holdLoad()
	slow := a.startGet("k")
	load.await()
	equal(t, "A's peek", peek(a), `"" false <nil>`)
	equal(t, "B's peek", peek(b), `"" false <nil>`)
	load.open()
	slow.want("v")
	equal(t, "B's peek", peek(b), `"v" true <nil>`)
	f.wantLoads(1)
}

func TestAbsenceIsCachedOnlyIfAskedAndLooksTheSameFromEveryTier(t *testing.T) {
	f := newFleet(t)
	absent := func(p *process) {
		t.Helper()
		_, err := p.Get(t.Context(), "k")
		equal(t, "error", err, larder.ErrNotFound)
	}
	plain := f.start(func(o *options) { o.Name = "plain" })
	absent(plain)
	absent(plain)
	f.wantLoads(2)

	all := f.startMany(2, func(o *options) { o.NotFoundTTL = time.Hour })
	load := f.holdLoad()
	load.then = func() (string, error) { return "", fmt.Errorf("query: %w", sql.ErrNoRows) }
	load.open()
	for range 2 {
		absent(all[0])
		absent(all[1])
	}
	f.wantLoads(3)

	f.write("k", "v")
	all[0].invalidate("k")
	all[1].sync()
	all[1].wantGet("k", "v")
}

func TestCopyFromRedisEndsWithTheEntrysLife(t *testing.T) {
	f := newFleet(t)
	const ttl = 400 * time.Millisecond
	all := f.startMany(2, func(o *options) { o.TTL, o.LocalTTL = ttl, ttl-time.Millisecond })
	f.write("k", "v0")
	all[0].wantGet("k", "v0")
	loaded := time.Now()
	check(t, f.redis.Persist(t.Context(), "larder:c:k").Err()) // As another schema's longer life would.
	time.Sleep(ttl / 2)
	f.write("k", "v1")
	_, _, err := all[1].Peek(t.Context(), "k")
	check(t, err)

	time.Sleep(ttl - time.Since(loaded))
	all[1].wantGet("k", "v1")
}

func TestCopyIsCheckedAgainstRedisAfterLocalTTL(t *testing.T) {
	f := newFleet(t)
	const localTTL = 20 * time.Millisecond
	a := f.start(func(o *options) { o.LocalTTL = localTTL })
	f.write("k", "v0")
	a.wantGet("k", "v0")
	f.write("k", "v1")
	time.Sleep(localTTL)
	a.wantGet("k", "v0")

	check(t, f.redis.FlushAll(t.Context()).Err())
	time.Sleep(localTTL)
	a.wantGet("k", "v1")
}

func TestHealthyLinkKeepsCopiesPastMaxLag(t *testing.T) {
	f := newFleet(t)
	f.storeOptions.MaxLag = 2 * time.Second
	a := f.start()
	f.write("k", "v")
	a.wantGet("k", "v")
	beats := len(a.sent(runs(heartbeatScript)))
	eventually(t, "a MaxLag of heartbeats", func() bool { return len(a.sent(runs(heartbeatScript))) > beats+heartbeatsPerLag })
	a.sync()
	a.wantGet("k", "v")
	equal(t, "reads of Redis", len(a.sent(reads)), 1)
}

func TestColdLoadsCostOtherProcessesNoCopies(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start(func(o *options) { o.Version = "2" })
	for _, p := range []*process{b, a} {
		forEachKey(t, 1000, func(key string) error {
			f.write(key, "v")
			_, err := p.Get(t.Context(), key)
			return err
		})
	}
	b.sync()
	equal(t, "B's copies", b.Stats().Entries, 1000)
}

func TestConcurrentCommandsShareAPipeline(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	peek := func(key string) *call {
		return begin(t, func() (string, error) {
			v, _, err := a.Peek(t.Context(), key)
			return v, err
		})
	}
	var calls []*call
	var busy []*gate
	for i := range a.fewestWorkers() {
		busy = append(busy, a.holdRequest(reads))
		calls = append(calls, peek("held"+strconv.Itoa(i)))
		busy[i].await()
	}
	for i := range 100 {
		calls = append(calls, peek(strconv.Itoa(i)))
	}
	eventually(t, "the queue to fill", func() bool { return a.queued(reads) == 100 })
	for _, g := range busy {
		g.open()
	}
	for _, c := range calls {
		c.want("")
	}
	equal(t, "pipelines with reads", len(a.sent(runs(eraScript))), minWorkers+1)
}

// queued counts the matching commands that wait for a worker.
func (p *process) queued(m matcher) (n int) {
	b := p.store.only.node.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, batch := range b.queue {
		for _, cmd := range batch.cmds {
			if m(cmd) {
				n++
			}
		}
	}
	return n
}

func TestEveryCallHonoursItsContextWhileRedisIsSilent(t *testing.T) {
	f := newFleet(t)
	a, b := f.start(), f.start(noLoader)
	f.server.Freeze()
	defer f.server.Thaw()

	for name, op := range map[string]func(context.Context) error{
		"Get":        func(ctx context.Context) error { _, err := a.Get(ctx, "k"); return err },
		"Peek":       func(ctx context.Context) error { _, _, err := a.Peek(ctx, "p"); return err },
		"Invalidate": func(ctx context.Context) error { return a.Invalidate(ctx, "i") },
		"Set":        func(ctx context.Context) error { return b.Set(ctx, "s", "v") },
		"Sync":       a.store.Sync,
	} {
		t.Log(name)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		begin(t, func() (string, error) { return "", op(ctx) }).wantErr(context.DeadlineExceeded)
		cancel()
	}
}

// forEachKey runs op on the keys "0" to n-1, sixteen at a time.
func forEachKey(t *testing.T, n int, op func(key string) error) {
	t.Helper()
	var wg sync.WaitGroup
	for worker := range 16 {
		wg.Go(func() {
			for i := worker; i < n; i += 16 {
				if err := op(strconv.Itoa(i)); err != nil {
					t.Errorf("key %d: %v", i, err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func TestReaderKeepsToItsOwnTTLs(t *testing.T) {
	f := newFleet(t)
	const ttl = 10 * time.Millisecond
	before, after := f.start(func(o *options) { o.NotFoundTTL = time.Hour }), f.start(func(o *options) { o.TTL = ttl })
	f.write("k", "v0")
	before.wantGet("k", "v0")
	before.startGet("new").wantErr(larder.ErrNotFound)

	f.write("k", "v1")
	f.write("new", "v")
	after.wantGet("new", "v")
	time.Sleep(ttl)
	after.wantGet("k", "v1")
}
