package redisstore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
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
