package redisstore

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/clock"
)

const (
	minBackoff = 20 * time.Millisecond
	maxBackoff = time.Second
)

// node is one primary, with its own pipelines, breaker and link. Behind Sentinel it is whichever server is the primary.
type node struct {
	*batcher
	store  *Store
	client *redis.Client
	link   *link
	stop   context.CancelCauseFunc
	// heard is a clock.Time: when the latest heartbeat to return was sent.
	heard atomic.Int64
}

func newNode(s *Store, client *redis.Client) *node {
	n := &node{store: s, client: client}
	ctx, stop := context.WithCancelCause(s.ctx)
	n.batcher, n.stop = newBatcher(ctx, client, s.opts.Timeout), stop
	n.breaker = &breaker{ctx: ctx, probe: n.probe, changed: n.breakerChanged}
	n.link, n.latency = newLink(n), &s.latency
	return n
}

func (n *node) start() { n.store.background.Go(n.link.run) }

// probe returns nil if the server answers in time, and is a primary. It goes round the queue and the breaker.
func (n *node) probe() error {
	// With the client's own timeout, the probes of a long outage would use up its connections.
	ctx, cancel := context.WithCancel(n.ctx)
	defer cancel()
	cmd := n.link.heartbeatCommand("")
	return newBatcher(ctx, n.client.WithTimeout(2*n.timeout), n.timeout).send(nil, 0, cmd).result(ctx, cmd)
}

func (n *node) breakerChanged(cause error) {
	if cause != nil {
		n.store.log.Warn("larder: Redis is failing; going on without it until it answers", "server", n.client.Options().Addr, "error", cause)
	} else {
		n.store.log.Info("larder: Redis answers again", "server", n.client.Options().Addr)
		n.store.ledger.hurry.ring()
		n.link.hurry.ring()
	}
	n.store.cluster.suspect()
}

// bell cuts a pause short.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// pause sleeps for between half of d and d, so that a fleet does not retry in step. It is false if ctx ended.
func pause(ctx context.Context, d time.Duration, hurry bell) bool {
	return clock.SleepUnless(ctx, d-rand.N(d/2), hurry)
}

// outcome is an error or nil, which is set once and can be waited for.
type outcome struct {
	once sync.Once
	done chan struct{}
	err  error
}

func newOutcome() *outcome { return &outcome{done: make(chan struct{})} }

func (o *outcome) set(err error) {
	o.once.Do(func() {
		o.err = err
		close(o.done)
	})
}

func (o *outcome) wait(ctx context.Context) error {
	select {
	case <-o.done:
		return o.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// replied reports whether err is Redis's own reply, and begins with one of the words, if any are given.
func replied(err error, words ...string) bool {
	if err == nil {
		return false
	}
	if _, ok := errors.AsType[redis.Error](err); !ok {
		return false
	}
	for _, word := range words {
		if redis.HasErrorPrefix(err, word) {
			return true
		}
	}
	return len(words) == 0
}
