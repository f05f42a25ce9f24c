//go:build unix

package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/history"
	"github.com/larder/larder/internal/netfault"
	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/redisstore"
)

// scene is a fleet whose schedule a test directs. It asserts nothing itself: the checker judges the history.
type scene struct {
	*world
	t      *testing.T
	ctx    context.Context
	server *testserver.Server
	maxLag time.Duration
	actors uint16
	loads  chan *gate // each holds one load, after it has read the source
	calls  sync.WaitGroup
}

func newScene(t *testing.T) *scene {
	w, err := openWorld(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	s := &scene{world: w, t: t, ctx: t.Context(), server: testserver.Redis(t), maxLag: time.Minute, loads: make(chan *gate, 16)}
	t.Cleanup(func() {
		s.calls.Wait()
		s.must(w.close())
	})
	return s
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) check() *history.Report {
	s.calls.Wait()
	h, err := s.log.History()
	s.must(err)
	return history.Check(h, history.Rules{MaxLag: s.maxLag, Caches: cacheRules})
}

func (s *scene) await(what string, happened func() bool) {
	s.t.Helper()
	s.must(eventually(s.ctx, func() error {
		if happened() {
			return nil
		}
		return errors.New("still waiting for " + what)
	}))
}

func (s *scene) do(args ...any) any {
	reply, err := s.server.Client().Do(s.ctx, args...).Result()
	s.must(err)
	return reply
}

// resend gives Redis a request again, as a stalled connection would.
func (s *scene) resend(request []byte) {
	conn, err := net.Dial("tcp", s.server.Addr)
	s.must(err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "%sECHO finished\r\n", request)
	for replies, buf := []byte{}, make([]byte, 4096); err == nil && !bytes.Contains(replies, []byte("finished")); {
		var n int
		n, err = conn.Read(buf)
		replies = append(replies, buf[:n]...)
	}
	s.must(err)
}

// gate stops whoever passes it, until it is opened.
type gate struct {
	s               *scene
	reached, opened chan struct{}
	reach           func()
	err             error // for a load to fail with
}

func (s *scene) newGate() *gate {
	g := &gate{s: s, reached: make(chan struct{}), opened: make(chan struct{})}
	g.reach = sync.OnceFunc(func() { close(g.reached) })
	return g
}

func (g *gate) pass() {
	g.reach()
	select {
	case <-g.opened:
	case <-g.s.ctx.Done():
	}
}

func (g *gate) await() {
	g.s.t.Helper()
	select {
	case <-g.reached:
	case <-time.After(patience):
		g.s.t.Fatal("nothing came to the gate")
	}
}

// open lets everyone through, and waits for the calls that were started.
func (g *gate) open() {
	close(g.opened)
	g.s.calls.Wait()
}

func (s *scene) holdLoad() *gate {
	g := s.newGate()
	s.loads <- g
	return g
}

// holdParts holds every load that is built from another value, before it reads that.
func (s *scene) holdParts(actors ...*actor) *gate {
	g := s.newGate()
	for _, a := range actors {
		a.beforeParts = g.pass
	}
	return g
}

func (s *scene) query(cacheID) error {
	select {
	case g := <-s.loads:
		g.pass()
		return g.err
	default:
		return nil
	}
}

// actor is a process in a scene, with a Redis user and a network of its own.
type actor struct {
	*process
	*tap
	s    *scene
	user string
}

func (s *scene) join() *actor {
	s.actors++
	a := &actor{s: s, tap: &tap{Network: netfault.New()}, user: fmt.Sprint("p", s.actors)}
	s.do("ACL", "SETUSER", a.user, "on", "nopass", "~*", "&*", "+@all")
	client := redis.NewClient(&redis.Options{Addr: s.server.Addr, Username: a.user, Password: "any", Dialer: a.dial, ReadTimeout: patience})
	var err error
	a.process, err = newProcess(s.world, s.actors, client, redisstore.Options{MaxLag: s.maxLag, Timeout: patience}, s.query)
	s.must(err)
	s.t.Cleanup(func() {
		_ = a.close() // Some scenes end with a debt.
		_ = client.Close()
	})
	a.catchUp()
	return a
}

func (a *actor) read(c cacheID, key uint32) { _, _ = a.get(a.s.ctx, c, key) }

// startRead returns once the read has begun or joined a flight, or has ended.
func (a *actor) startRead(c cacheID, key uint32) {
	before := a.caches[c].Stats()
	a.s.calls.Go(func() { a.read(c, key) })
	a.s.await("the read to begin", func() bool {
		now := a.caches[c].Stats()
		return now.LocalMisses+now.LocalHits > before.LocalMisses+before.LocalHits
	})
}

// startLoad returns once a read is held in its load.
func (a *actor) startLoad(c cacheID, key uint32) *gate {
	load := a.s.holdLoad()
	a.startRead(c, key)
	load.await()
	return load
}

// startBatch returns once the items have gone to the loader.
func (a *actor) startBatch(keys ...uint32) {
	before := a.caches[items].Stats().Loads
	a.s.calls.Go(func() { a.getMany(a.s.ctx, items, keys) })
	a.s.await("the batch's load", func() bool { return a.caches[items].Stats().Loads > before })
}

func (a *actor) change(c cacheID, key uint32) { a.update(a.s.ctx, c, key) }

// catchUp retries Sync until it returns nil.
func (a *actor) catchUp() {
	a.s.t.Helper()
	a.s.must(eventually(a.s.ctx, func() error { return a.sync(a.s.ctx) }))
}

// forbidDeletes makes the actor's invalidations fail, while its other commands work.
func (a *actor) forbidDeletes() { a.s.do("ACL", "SETUSER", a.user, "-del", "-unlink") }

func (a *actor) allowDeletes() { a.s.do("ACL", "SETUSER", a.user, "+@all") }

func (a *actor) reconnect() {
	a.Heal("")
	a.Cut("")
	a.catchUp()
}
