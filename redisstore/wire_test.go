package redisstore

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
)

var errInjected = errors.New("injected failure")

// matcher picks out commands.
type matcher func(redis.Cmder) bool

func runs(s *script) matcher {
	return func(cmd redis.Cmder) bool { return cmd.Name() == "evalsha" && cmd.Args()[1] == s.sha }
}

func reads(cmd redis.Cmder) bool { return cmd.Name() == "hmget" }

func anything(redis.Cmder) bool { return true }

// wire sits between one process and Redis. It holds, fails and records pipelines, and breaks the link.
type wire struct {
	t *testing.T

	mu        sync.Mutex // guards the fields below
	requests  map[*gate]matcher
	replies   map[*gate]matcher
	failing   matcher
	failures  int
	log       []redis.Cmder
	pipelines int
	links     []net.Conn
	deaf      bool
	delay     *gate
}

func newWire(t *testing.T, client *redis.Client) *wire {
	w := &wire{t: t, requests: map[*gate]matcher{}, replies: map[*gate]matcher{}}
	client.AddHook(w)
	return w
}

// holdRequest holds the next pipeline with a matching command before Redis sees it.
func (w *wire) holdRequest(m matcher) *gate { return w.hold(w.requests, m) }

// holdReply holds the next such pipeline after Redis has run it.
func (w *wire) holdReply(m matcher) *gate { return w.hold(w.replies, m) }

func (w *wire) hold(gates map[*gate]matcher, m matcher) *gate {
	g := newGate(w.t)
	w.locked(func() { gates[g] = m })
	return g
}

// fail makes matching commands fail unsent, until it is called with nil.
func (w *wire) fail(m matcher) { w.locked(func() { w.failing = m }) }

func (w *wire) failureCount() (n int) {
	w.locked(func() { n = w.failures })
	return n
}

// sent returns the matching commands that have been answered.
func (w *wire) sent(m matcher) (cmds []redis.Cmder) {
	w.locked(func() { cmds = slices.DeleteFunc(slices.Clone(w.log), func(c redis.Cmder) bool { return !m(c) }) })
	return cmds
}

// deafen makes the link half-open: what Redis sends on it is lost, and nothing fails.
func (w *wire) deafen() { w.locked(func() { w.deaf = true }) }

// delayMessages holds back what arrives on the link.
func (w *wire) delayMessages() *gate {
	g := newGate(w.t)
	w.locked(func() { w.delay = g })
	return g
}

// cutLink closes the link's connection, and lets the next one work.
func (w *wire) cutLink() {
	w.locked(func() {
		for _, conn := range w.links {
			_ = conn.Close()
		}
		w.links, w.deaf = nil, false
	})
}

func (w *wire) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *wire) pass(gates map[*gate]matcher, cmds []redis.Cmder) {
	var held *gate
	w.locked(func() {
		for g, m := range gates {
			if slices.ContainsFunc(cmds, m) {
				held = g
				delete(gates, g)
				return
			}
		}
	})
	if held != nil {
		held.pass()
	}
}

func (w *wire) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		w.pass(w.requests, cmds)
		var live []redis.Cmder
		w.locked(func() {
			for _, cmd := range cmds {
				if w.failing != nil && w.failing(cmd) {
					cmd.SetErr(errInjected)
					w.failures++
				} else {
					live = append(live, cmd)
				}
			}
		})
		if len(live) == 0 {
			return errInjected
		}
		err := next(ctx, live)
		w.locked(func() { w.log, w.pipelines = append(w.log, live...), w.pipelines+1 })
		w.pass(w.replies, live)
		return err
	}
}

func (w *wire) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (w *wire) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := next(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &tappedConn{Conn: conn, wire: w}, nil
	}
}

type tappedConn struct {
	net.Conn
	wire   *wire
	isLink atomic.Bool
}

func (c *tappedConn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("$9\r\nsubscribe\r\n")) {
		c.isLink.Store(true)
		c.wire.locked(func() { c.wire.links = append(c.wire.links, c.Conn) })
	}
	return c.Conn.Write(p)
}

func (c *tappedConn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if err != nil || !c.isLink.Load() {
			return n, err
		}
		var lost bool
		var delay *gate
		c.wire.locked(func() { lost, delay = c.wire.deaf || !slices.Contains(c.wire.links, c.Conn), c.wire.delay })
		if delay != nil {
			delay.pass()
		}
		if !lost {
			return n, nil
		}
	}
}
