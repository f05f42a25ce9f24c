package redisstore

import (
	"context"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/netfault"
	"github.com/larder/larder/internal/testserver"
)

func (p *process) breakerIsOpen() bool { return p.store.only.node.breaker.err() != nil }

// countOpenings counts the times that the breaker opens from now on.
func (p *process) countOpenings() *atomic.Int32 {
	var n atomic.Int32
	b := p.store.only.node.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	changed := b.changed
	b.changed = func(cause error) {
		if cause != nil {
			n.Add(1)
		}
		changed(cause)
	}
	return &n
}

func TestBreakerOpensSendsNothingAndClosesByItself(t *testing.T) {
	for name, fault := range map[string]func(*fleet, *netfault.Network){
		"frozen":      func(f *fleet, _ *netfault.Network) { f.server.Freeze() },
		"black-holed": func(_ *fleet, n *netfault.Network) { n.BlackHole("") },
		"refusing":    func(_ *fleet, n *netfault.Network) { n.Refuse("") },
		"too slow":    func(_ *fleet, n *netfault.Network) { n.Delay("", 3*defaultTimeout) },
	} {
		t.Run(name, func(t *testing.T) {
			f, network := newFleet(t), netfault.New()
			b := f.start()
			f.write("k", "v0")
			b.wantGet("k", "v0")
			f.storeOptions = Options{Logger: quiet}
			a := f.startOn(f.dial(func(o *redis.Options) { o.Dialer = network.Dial }))
			get := func(key string) error {
				f.write(key, "v")
				_, err := a.Get(t.Context(), key)
				return err
			}

			fault(f, network)
			for i := range failuresToOpen {
				check(t, get("first"+strconv.Itoa(i)))
			}
			equal(t, "open", a.breakerIsOpen(), true)

			a.fail(func(cmd redis.Cmder) bool { return !runs(heartbeatScript)(cmd) }) // The probes are heartbeats.
			forEachKey(t, 100, get)
			f.write("k", "v1")
			err := a.Invalidate(t.Context(), "k")
			wantErr(t, err, larder.ErrPending)
			wantErr(t, err, errBreakerOpen)
			wantErr(t, a.store.Sync(t.Context()), errBreakerOpen)
			equal(t, "commands sent", a.failureCount(), 0)
			a.fail(nil)

			if network.Heal(""); name == "frozen" {
				f.server.Thaw()
			}
			eventually(t, "the breaker to close", func() bool { return !a.breakerIsOpen() })
			a.awaitDebtsPaid()
			b.sync()
			b.wantGet("k", "v1")
			eventually(t, "a hit in Redis", func() bool { _, _, _ = a.Peek(t.Context(), "k"); return a.Stats().RedisHits > 0 })
		})
	}
}

func TestReadHasOneTimeoutForAllItsRoundTrips(t *testing.T) {
	f := newFleet(t)
	f.storeOptions.Timeout = time.Second
	a := f.start()
	n := a.store.only.node
	f.write("k", "v")

	read, claim := a.holdReply(reads), a.holdRequest(runs(claimScript))
	n.mu.Lock()
	next := n.tick
	n.mu.Unlock()
	get := a.startGet("k")
	for range ticksPerTimeout / 2 {
		await(t, "a tick", next.passed)
		next = next.next
	}
	read.open()
	claim.await()
	get.want("v")

	n.mu.Lock()
	waiting := slices.ContainsFunc(n.running, func(p *batch) bool { return len(p.joints) > 0 })
	n.mu.Unlock()
	equal(t, "the read ended before its claim timed out", waiting, true)
	equal(t, "Redis errors", a.Stats().RedisErrors, 1)
	claim.open()
	eventually(t, "the lease to be given up", func() bool { return len(a.sent(runs(releaseScript))) > 0 })
}

// slowConn takes 40 ms for each megabyte.
type slowConn struct {
	net.Conn
	read, written int
}

const slowChunk = 256 << 10

func pace(moved *int, n int) {
	for *moved += n; *moved >= slowChunk; *moved -= slowChunk {
		time.Sleep(10 * time.Millisecond)
	}
}

func (c *slowConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	pace(&c.read, n)
	return n, err
}

func (c *slowConn) Write(p []byte) (int, error) {
	pace(&c.written, len(p))
	return c.Conn.Write(p)
}

func TestReadersTimeRunsOnFromOneLateBatchIntoTheNext(t *testing.T) {
	f := newFleet(t)
	client := f.server.Client()
	w, b := newWire(t, client), newBatcher(t.Context(), client, time.Hour)
	// paid passes ticks while a batch that seems so large is in flight, and reports whether its sender paid for any.
	paid := func(cmds, bytes, ticks int) bool {
		held := w.holdRequest(anything)
		p := b.send(nil, bytes, redis.NewCmd(t.Context(), "ping"))
		held.await()
		b.mu.Lock()
		p.size, p.sent = cmds, p.sent.Add(-time.Second)
		for range ticks {
			b.advance()
		}
		passed := b.tick != p.tick
		b.mu.Unlock()
		held.open()
		check(t, p.wait(t.Context()))
		return passed
	}
	const many, large = 1 << 20, 1 << 30 // Either gives a batch most of a minute.
	equal(t, "many commands in their time", paid(many, 0, 1), false)
	equal(t, "a late batch", paid(1, 0, ticksPerTimeout/4), true)
	equal(t, "many commands in their time, after a late batch", paid(many, 0, 1), true)
	equal(t, "the same again", paid(many, 0, 1), false)
	equal(t, "a late batch", paid(1, 0, ticksPerTimeout/4), true)
	equal(t, "a large value in its time, after a late batch", paid(1, large, 1), false)
}

// This and the next do not run in parallel, since they keep the processors busy.
func TestLargeValuesOverASlowLineLeaveTheBreakerClosed(t *testing.T) {
	f := fleetOn(t, testserver.Redis(t))
	f.storeOptions.Timeout = 400 * time.Millisecond
	start := func() *process {
		return f.startOn(f.dial(func(o *redis.Options) {
			o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, addr)
				if err != nil {
					return nil, err
				}
				return &slowConn{Conn: conn}, nil
			}
		}), func(o *options) { o.Tiers, o.MaxValueBytes = larder.RedisOnly, 16<<20 })
	}
	noise := make([]byte, 12<<20) // It takes longer than the timeout.
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	large, keys := string(noise), []string{"x", "y"}

	writer, reader := start(), start()
	writerOpenings, readerOpenings := writer.countOpenings(), reader.countOpenings()
	for _, key := range keys {
		f.write(key, large)
		writer.wantGet(key, large)
	}
	// The reader cannot know the size yet, so it may give these two up.
	var calls []*call
	for _, key := range keys {
		sent := reader.holdRequest(reads)
		calls = append(calls, reader.startGet(key))
		sent.await()
		sent.open()
	}
	for _, c := range calls {
		c.want(large)
	}
	eventually(t, "a hit in Redis", func() bool { reader.wantGet("x", large); return reader.Stats().RedisHits > 0 })
	equal(t, "the writer's breaker opened", writerOpenings.Load(), 0)
	equal(t, "the reader's breaker opened", readerOpenings.Load(), 0)
}

func TestBusyProcessLeavesTheBreakerClosed(t *testing.T) {
	f := fleetOn(t, testserver.Redis(t))
	f.storeOptions.Timeout = 0
	a := f.start()
	openings := a.countOpenings()

	// Each runs for 10 ms or more at a time, so a goroutine that wakes may wait longer than the timeout.
	var stop atomic.Bool
	var hogs sync.WaitGroup
	defer hogs.Wait()
	defer stop.Store(true)
	for range 15 * runtime.GOMAXPROCS(0) {
		hogs.Go(func() {
			for !stop.Load() {
				_ = rand.Int()
			}
		})
	}
	forEachKey(t, 16, func(key string) error {
		f.write(key, "v")
		_, err := a.Get(t.Context(), key)
		return err
	})
	equal(t, "the breaker opened", openings.Load(), 0)
	equal(t, "Redis errors", a.Stats().RedisErrors, 0)
}
