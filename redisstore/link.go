package redisstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/clock"
)

const (
	heartbeatsPerLag     = 5
	maxHeartbeatInterval = time.Second
	minBackoff           = 20 * time.Millisecond
	maxBackoff           = time.Second
)

var errLinkDown = errors.New("the link is down")

// link is the subscription on which this process hears invalidations, and the heartbeat that proves it works.
//
// A heartbeat is published to a private channel and comes back on the subscribed connection.
// Redis writes to that connection in order, and one goroutine applies what arrives, so a
// heartbeat's return shows that every invalidation acknowledged before it was sent has been applied.
type link struct {
	store   *Store
	ctx     context.Context // ends when the store closes
	channel string          // for heartbeats

	tried     chan struct{} // closed once the first attempt has succeeded or failed
	triedOnce sync.Once
	stopped   chan struct{}

	mu      sync.Mutex // guards the fields below
	sent    uint64
	latest  *heartbeat
	pending map[string]*heartbeat
	history string // the server's, as of the last heartbeat
	down    bool
}

type heartbeat struct {
	id    string
	sent  clock.Time
	cmd   *redis.Cmd
	batch *batch
	// returned is closed when it comes back, and lost when the subscription changes before that.
	returned, lost chan struct{}
	waiters        int
}

// startLink starts the goroutine that keeps the link up until ctx ends.
func startLink(ctx context.Context, s *Store) *link {
	l := &link{
		store:   s,
		ctx:     ctx,
		channel: s.prefix + ":#heartbeat:" + s.id,
		tried:   make(chan struct{}),
		stopped: make(chan struct{}),
		pending: map[string]*heartbeat{},
	}
	go l.run()
	return l
}

func (l *link) run() {
	defer close(l.stopped)
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		began := clock.Now()
		l.report(l.subscribe())
		if clock.Now().Sub(began) > l.store.maxLag {
			backoff = minBackoff
		}
		if !pause(l.ctx, backoff, nil) {
			return
		}
	}
}

// subscribe serves one subscription until it fails.
func (l *link) subscribe() error {
	sub := l.store.batcher.client.Subscribe(l.ctx, l.store.channel, l.channel)
	ctx, cancel := context.WithCancelCause(l.ctx)
	subscribed := make(chan struct{}, 1)
	var reader sync.WaitGroup
	reader.Go(func() { cancel(l.receive(sub, subscribed)) })
	defer func() {
		cancel(nil)
		_ = sub.Close() // It fails only if the connection is gone already.
		reader.Wait()
		l.markLost()
	}()

	timer := time.NewTimer(l.store.maxLag + l.store.batcher.timeout)
	defer timer.Stop()
	for {
		select {
		case <-subscribed:
		case <-timer.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		err := l.sync(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// Other errors say nothing of the subscription, and replacing it would discard every copy.
		if errors.Is(err, errLinkDown) {
			return err
		}
		l.report(err)
		timer.Reset(min(l.store.maxLag/heartbeatsPerLag, maxHeartbeatInterval))
	}
}

// receive applies messages until the connection fails. PubSub.Channel would hide reconnects and drop messages.
func (l *link) receive(sub *redis.PubSub, subscribed chan<- struct{}) error {
	for {
		reply, err := sub.Receive(l.ctx)
		if err != nil {
			return err
		}
		switch m := reply.(type) {
		case *redis.Subscription:
			// go-redis may also resubscribe by itself. Either way, messages were missed.
			if m.Channel == l.store.channel {
				l.store.dropAll()
				l.markLost()
			}
			if m.Count == 2 && len(subscribed) == 0 {
				subscribed <- struct{}{}
			}
		case *redis.Message:
			if m.Channel == l.channel {
				l.markReturned(m.Payload)
			} else {
				l.store.deliver(m.Payload)
			}
		}
	}
}

// sync waits for the return of a heartbeat that is sent after the call.
func (l *link) sync(ctx context.Context) error {
	if l.ctx.Err() != nil {
		return larder.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	h := l.join()
	defer l.leave(h)
	if err := h.batch.result(ctx, h.cmd); err != nil {
		return err
	}
	history, _ := h.cmd.Val().(string)
	if history == "" {
		return fmt.Errorf("%w: not subscribed", errLinkDown)
	}

	timer := time.NewTimer(l.store.maxLag)
	defer timer.Stop()
	select {
	case <-h.returned:
		l.checkHistory(history)
		l.store.markHeard(h.sent)
		return nil
	case <-h.lost:
		return l.sync(ctx)
	case <-timer.C:
		return fmt.Errorf("%w: a heartbeat did not return in %v", errLinkDown, l.store.maxLag)
	case <-ctx.Done():
		return ctx.Err()
	case <-l.ctx.Done():
		return larder.ErrClosed
	}
}

// join returns a heartbeat that has not been sent yet. One that has left may be older than the caller's write.
func (l *link) join() *heartbeat {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.latest
	if h == nil || l.pending[h.id] == nil || h.batch.taken.Load() {
		l.sent++
		h = &heartbeat{id: strconv.FormatUint(l.sent, 10), sent: clock.Now(), returned: make(chan struct{}), lost: make(chan struct{})}
		h.cmd = heartbeatScript.call(1, l.channel, h.id)
		h.batch = l.store.batcher.send(nil, 0, h.cmd)
		l.latest, l.pending[h.id] = h, h
	}
	h.waiters++
	return h
}

func (l *link) leave(h *heartbeat) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if h.waiters--; h.waiters == 0 {
		delete(l.pending, h.id)
	}
}

func (l *link) markReturned(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if h := l.pending[id]; h != nil {
		delete(l.pending, id)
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

// checkHistory treats a failover as a gap in the link: the subscription may have outlived it and missed messages.
func (l *link) checkHistory(history string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if history != l.history {
		l.history = history
		l.store.dropAll()
	}
}

// report logs the link's going down and coming back.
func (l *link) report(err error) {
	defer l.triedOnce.Do(func() { close(l.tried) })
	l.mu.Lock()
	changed := l.down != (err != nil)
	l.down = err != nil
	l.mu.Unlock()
	switch {
	case !changed || l.ctx.Err() != nil:
	case err != nil:
		l.store.log.Warn("larder: the link to Redis is down; local copies last MaxLag until it is back", "error", err)
	default:
		l.store.log.Info("larder: the link to Redis is up")
	}
}

// pause sleeps for between half of d and d, so that a fleet does not retry in step. It is false if ctx ended.
func pause(ctx context.Context, d time.Duration, hurry <-chan struct{}) bool {
	timer := time.NewTimer(d - rand.N(d/2))
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-hurry:
		return true
	case <-ctx.Done():
		return false
	}
}
