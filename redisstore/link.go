package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/clock"
)

const (
	heartbeatsPerLag     = 5
	maxHeartbeatInterval = time.Second
)

var (
	errLinkDown = errors.New("the link is down")
	// errRefused marks what waiting will not mend.
	errRefused = errors.New("refused by Redis")
)

// link is the subscription on which this process hears one primary's invalidations. heartbeat.go proves that it works.
// In Mode TTLOnly there is no subscription, and heartbeats only ask for the server's report.
type link struct {
	node     *node
	store    *Store
	channel  string // for heartbeats
	firstTry *outcome
	hurry    bell
	down     atomic.Bool
	vetted   atomic.Bool // a heartbeat has shown that the client suits the server

	mu      sync.Mutex // guards the fields below
	sent    uint64
	latest  *heartbeat
	pending map[string]*heartbeat

	reportMu sync.Mutex // guards the fields below, and is held while a report is applied
	history  string
	reported clock.Time // when the last report's heartbeat was sent
}

func newLink(n *node) *link {
	return &link{
		node: n, store: n.store, channel: n.store.names().Heartbeat(n.store.newToken()),
		firstTry: newOutcome(), hurry: newBell(), pending: map[string]*heartbeat{},
	}
}

// run keeps the link up until the node is given up.
func (l *link) run() {
	ctx := l.node.ctx
	if l.store.opts.Mode == TTLOnly {
		l.hurry.ring()
		_ = l.keepBeating(ctx, l.hurry)
		return
	}
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		began := clock.Now()
		l.noteState(l.subscribe())
		if clock.Now().Sub(began) > l.store.opts.MaxLag {
			backoff = minBackoff
		}
		if !pause(ctx, backoff, l.hurry) {
			return
		}
	}
}

// subscribe serves one subscription until it fails.
func (l *link) subscribe() error {
	ctx, cancel := context.WithCancelCause(l.node.ctx)
	defer cancel(nil)
	s := &subscription{link: l, channels: []string{l.store.channel, l.channel}, ready: newBell()}
	if l.store.cluster != nil {
		cmd := redis.NewStringCmd(ctx, "cluster", "myid")
		if err := l.node.send(nil, 0, cmd).result(ctx, cmd); err != nil {
			return refusal(err, "CLUSTER MYID")
		}
		s.nodeID = cmd.Val()
		s.channels[0] += s.nodeID
	}
	s.channels = append(s.channels, s.channels[0]+":"+l.store.id)   // for wake-ups
	client := l.node.client.WithTimeout(startWait + l.node.timeout) // It bounds only the greeting.
	var readers sync.WaitGroup
	if l.store.opts.Mode == Tracking {
		client = trackingClient(client, l.store.opts.Prefix)
		defer client.Close()
		s.channels, s.tracker = append(s.channels, trackingChannel), &tracker{store: l.store, work: newBell()}
		readers.Go(func() { s.tracker.run(ctx) })
	}

	sub := client.Subscribe(ctx, s.channels...)
	readers.Go(func() { cancel(s.receive(ctx, sub)) })
	defer func() {
		cancel(nil)
		_ = sub.Close() // It fails only if the connection is gone already.
		readers.Wait()
		l.markLost()
	}()
	return l.keepBeating(ctx, s.ready)
}

// keepBeating sends heartbeats, from when ready rings, until one shows that the subscription must be replaced.
func (l *link) keepBeating(ctx context.Context, ready bell) error {
	timer := time.NewTimer(l.store.opts.MaxLag + l.node.timeout)
	defer timer.Stop()
	for hurry := bell(nil); ; hurry = l.hurry {
		select {
		case <-ready:
		case <-hurry:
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
		l.noteState(err)
		timer.Reset(min(l.store.opts.MaxLag/heartbeatsPerLag, maxHeartbeatInterval))
	}
}

// subscription is one life of a link.
type subscription struct {
	*link
	channels []string // the first is for invalidations
	nodeID   string   // on a cluster
	ready    bell
	tracker  *tracker // in Mode Tracking
}

// receive applies messages until the connection fails. PubSub.Channel would hide reconnects and drop messages.
func (s *subscription) receive(ctx context.Context, sub *redis.PubSub) error {
	for {
		reply, err := sub.Receive(ctx)
		if s.tracker != nil && reportsFlush(err) {
			s.store.markGap(s.node)
			continue
		} else if err != nil {
			return refusal(err, "SUBSCRIBE, which Mode TTLOnly does without")
		}
		switch m := reply.(type) {
		case *redis.Subscription:
			// go-redis may also resubscribe by itself. Either way, messages were missed.
			if m.Count == len(s.channels) {
				s.store.markGap(s.node)
				s.markLost()
				s.ready.ring()
			}
		case *redis.Message:
			if err := s.dispatch(m); err != nil {
				return err
			}
		}
	}
}

func (s *subscription) dispatch(m *redis.Message) error {
	switch m.Channel {
	case s.channel:
		id, report, _ := strings.Cut(m.Payload, " ")
		if _, self, _ := strings.Cut(report, " "); !strings.HasPrefix(self, s.nodeID) {
			return fmt.Errorf("%w: another node has this address now", errLinkDown)
		}
		if s.tracker != nil {
			s.tracker.then(func() { s.markReturned(id, report) })
		} else {
			s.markReturned(id, report)
		}
	case trackingChannel:
		s.tracker.add(m.PayloadSlice)
	default:
		s.store.deliver(s.node, m.Payload)
	}
	return nil
}

// noteState logs the link's going down and coming back.
func (l *link) noteState(err error) {
	l.firstTry.set(err)
	if err != nil {
		l.store.cluster.suspect()
	}
	switch changed := l.down.Swap(err != nil) != (err != nil); {
	case l.node.ctx.Err() != nil:
	case err != nil: // Each time, so that the log's limit cannot leave "up" as its last word.
		l.store.log.Warn("larder: the link to Redis is down; local copies last MaxLag until it is back",
			"server", l.node.client.Options().Addr, "error", err)
	case changed:
		l.store.log.Info("larder: the link to Redis is up", "server", l.node.client.Options().Addr)
	}
}
