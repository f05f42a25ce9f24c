package redisstore

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/clock"
)

// heartbeat is published to a private channel, and comes back on the subscribed connection.
// Redis writes to that connection in order, and one goroutine applies what arrives, so a
// heartbeat's return shows that every invalidation acknowledged before it was sent has been applied.
type heartbeat struct {
	id     string
	sent   clock.Time // no later than it left; guarded by the link's mutex while it is pending
	cmd    *redis.Cmd
	parcel parcel
	// returned is closed when it comes back, and lost when the subscription changes before that.
	returned, lost chan struct{}
	waiters        int
}

// sync waits for the return of a heartbeat that is sent after the call.
func (l *link) sync(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return l.await(ctx, l.join())
}

// join returns a heartbeat that has not been sent yet, for await. One that has left may be older than the caller's write.
func (l *link) join() *heartbeat {
	l.mu.Lock()
	defer l.mu.Unlock()
	h, now := l.latest, clock.Now()
	if h == nil || l.pending[h.id] == nil || h.parcel.taken.Load() {
		l.sent++
		h = &heartbeat{id: strconv.FormatUint(l.sent, 10), returned: make(chan struct{}), lost: make(chan struct{})}
		if l.store.opts.Mode == TTLOnly {
			h.cmd = l.heartbeatCommand("")
		} else {
			h.cmd = l.heartbeatCommand(h.id)
		}
		h.parcel = l.node.send(nil, 0, h.cmd)
		l.latest, l.pending[h.id] = h, h
	}
	h.sent = now
	h.waiters++
	return h
}

func (l *link) heartbeatCommand(id string) *redis.Cmd {
	if l.store.cluster != nil {
		return heartbeatScript.call(0, l.channel, id, true)
	}
	// Some hosts run no script without a key. A proxy may stand for a cluster.
	return heartbeatScript.call(1, l.channel, l.channel, id, false, !l.vetted.Load() && l.store.opts.Mode != TTLOnly)
}

func (l *link) await(ctx context.Context, h *heartbeat) error {
	defer l.leave(h)
	if err := h.parcel.result(ctx, h.cmd); err != nil {
		if replied(err, "READONLY") {
			l.store.cluster.report(l.node, "")
		}
		if l.store.cluster == nil && replied(err, "MOVED") {
			return fmt.Errorf("%w: this server is part of a cluster, and needs a *redis.ClusterClient", errRefused)
		}
		return refusal(err, "the heartbeat's script")
	}
	report, _ := h.cmd.Val().(string)
	if report == "" {
		l.hurry.ring()
		return fmt.Errorf("%w: not subscribed", errLinkDown)
	} else if l.store.opts.Mode == TTLOnly {
		l.applyReport(report, h.parcel.sent)
		return nil
	}

	timer := time.NewTimer(l.store.opts.MaxLag)
	defer timer.Stop()
	select {
	case <-h.returned:
		return nil
	case <-h.lost:
		return l.sync(ctx)
	case <-timer.C:
		return fmt.Errorf("%w: a heartbeat did not return in %v", errLinkDown, l.store.opts.MaxLag)
	case <-ctx.Done():
		return ctx.Err()
	case <-l.node.ctx.Done():
		return context.Cause(l.node.ctx)
	}
}

func (l *link) leave(h *heartbeat) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if h.waiters--; h.waiters == 0 {
		delete(l.pending, h.id)
	}
}

func (l *link) markReturned(id, report string) {
	l.mu.Lock()
	h := l.pending[id]
	delete(l.pending, id)
	l.mu.Unlock()
	if h != nil {
		l.applyReport(report, h.sent)
		l.store.markHeard(l.node, h.sent)
		l.store.lag.Add(clock.Now().Sub(h.sent))
		close(h.returned)
	}
}

func (l *link) markLost() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, h := range l.pending {
		delete(l.pending, id)
		close(h.lost)
	}
}

// applyReport treats a failover as a gap in the link: the subscription may have outlived it and missed messages.
func (l *link) applyReport(report string, sent clock.Time) {
	l.vetted.Store(true)
	l.reportMu.Lock()
	defer l.reportMu.Unlock()
	history, self, _ := strings.Cut(report, " ")
	if history != l.history {
		if l.history != "" {
			l.store.log.Warn("larder: Redis has restarted or failed over, so its entries are void", "server", l.node.client.Options().Addr)
			l.store.ledger.repeatSince(l.reported.Add(-l.store.opts.MaxLag))
		}
		if l.history = history; history == "unknown" {
			l.store.log.Warn("larder: this server has no INFO replication, so a failover that loses a delete will go unnoticed")
		}
		l.store.markGap(l.node)
	}
	l.reported = sent
	l.store.cluster.report(l.node, self)
}
