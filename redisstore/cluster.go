package redisstore

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

const listEvery = 30 * time.Second

var (
	errNoPrimary = errors.New("no primary is known for some of the cluster's slots")
	errNodeGone  = errors.New("the server is no longer a primary of the cluster")
)

// cluster follows the primaries of a Redis Cluster. The user's client only finds them. Which slots
// each has is what its own heartbeats report, so that a process with only local hits learns of changes too.
// Its methods suspect and report do nothing on a nil cluster.
type cluster struct {
	store  *Store
	client *redis.ClusterClient
	// detour follows redirections wherever they lead, for deletes that the view has sent astray.
	detour   *batcher
	underWay underWay
	search   bell
	// orphaned also cuts a backoff short. It rings only when a view stops being whole.
	orphaned bell
	view     atomic.Pointer[view]
	// gaps holds, for each slot, the clock.Time until which its link may have missed messages.
	gaps [format.SlotCount]atomic.Int64

	mu     sync.Mutex // guards the fields below, and is held while the view and the gaps change
	nodes  map[*redis.Client]*node
	claims map[*node]claim
}

func newCluster(s *Store, client *redis.ClusterClient) *cluster {
	c := &cluster{
		store: s, client: client, detour: newBatcher(s.ctx, client, s.opts.Timeout), search: newBell(), orphaned: newBell(),
		nodes: map[*redis.Client]*node{}, claims: map[*node]claim{},
	}
	c.view.Store(&view{wholeUntil: clock.Now()})
	return c
}

// start begins to follow the cluster, and waits for the first attempt at each link.
func (c *cluster) start(ctx context.Context) error {
	found := newOutcome()
	c.store.background.Go(func() {
		for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
			err := c.discover()
			found.set(refusal(err, "the list of the cluster's nodes"))
			if err != nil {
				c.store.log.Warn("larder: cannot list the cluster's primaries", "error", err)
			}
			if !pause(c.store.ctx, backoff, c.orphaned) {
				return
			}
			// Even a healthy cluster is listed now and then, so that former primaries are given up.
			for due := clock.Now().Add(listEvery); c.healthy() && clock.Now() < due; backoff = minBackoff / 2 {
				if !pause(c.store.ctx, listEvery, c.search) {
					return
				}
			}
		}
	})
	err := found.wait(ctx)
	for _, n := range c.all() {
		err = errors.Join(err, n.link.firstTry.wait(ctx))
	}
	return err
}

// suspect has the primaries looked for again, unless all is well.
func (c *cluster) suspect() {
	if c != nil {
		c.search.ring()
	}
}

func (c *cluster) healthy() bool {
	v := c.view.Load()
	return v.whole && !slices.ContainsFunc(v.owners, (*node).failing) && !v.leadsNowhere()
}

func (n *node) failing() bool { return n.link.down.Load() || n.breaker.err() != nil }

func (c *cluster) all() []*node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.nodes))
}

// discover links the primaries that the client knows, and gives up those that it has dropped.
func (c *cluster) discover() error {
	listed := map[*redis.Client]bool{}
	err := c.client.ForEachMaster(c.store.ctx, func(_ context.Context, client *redis.Client) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if listed[client] = true; c.nodes[client] == nil {
			c.nodes[client] = newNode(c.store, client)
			c.nodes[client].start()
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, n := range c.all() {
		n.link.hurry.ring()
		// The list may come from a node that is behind, so a primary that works and has slots is kept.
		if !listed[n.client] && (n.failing() || !slices.Contains(c.view.Load().owners, n)) {
			n.stop(errNodeGone)
			c.report(n, "")
			c.mu.Lock()
			delete(c.nodes, n.client)
			delete(c.claims, n)
			c.mu.Unlock()
		}
	}
	return nil
}

// report applies a node's lines of CLUSTER NODES, or "" if it is no primary.
func (c *cluster) report(n *node, lines string) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	claimed := c.claims[n]
	if lines != claimed.lines && (lines == "" || n.ctx.Err() == nil) {
		old := claimed
		claimed = parseClaim(lines)
		if c.claims[n] = claimed; !claimed.same(old) {
			before, after := c.view.Load(), newView(c.claims)
			if after.wholeUntil = before.wholeUntil; before.whole {
				after.wholeUntil = clock.Now()
			}
			c.cut(after, func(slot int) bool {
				_, wasLeaving := before.leaving[slot]
				return wasLeaving || !after.seats[slot].continues(before.seats[slot])
			})
			if c.suspect(); before.whole && !after.whole {
				c.orphaned.ring()
			}
		}
	}
	// A slot on the move is invalidated on two nodes, and this heartbeat vouches for only one.
	if len(claimed.leaving) > 0 {
		c.cut(c.view.Load(), func(slot int) bool { return claimed.leaving[slot] != "" })
	}
}

func (c *cluster) markGap(n *node) {
	c.underWay.missed(n)
	c.mu.Lock()
	defer c.mu.Unlock()
	v := c.view.Load()
	c.cut(v, func(slot int) bool {
		s := v.seats[slot]
		return s != nil && (s.node == n || s.keeper == n)
	})
}

// cut installs a view, and discards the copies and flights of the slots that have had a gap. The caller holds c.mu.
func (c *cluster) cut(v *view, gap func(slot int) bool) {
	var slots []int
	for slot := range format.SlotCount {
		if gap(slot) {
			// Until the new view stands, a read may still go by the old one.
			c.gaps[slot].Store(int64(clock.Never))
			slots = append(slots, slot)
		}
	}
	c.view.Store(v)
	if len(slots) == 0 {
		return
	}
	now := clock.Now()
	for _, slot := range slots {
		c.gaps[slot].Store(int64(now))
	}
	c.store.eachListener(store.Listener.Gap)
}

// sync has a heartbeat return from every primary. If they show that slots have moved, it follows them.
func (c *cluster) sync(ctx context.Context) error {
	began := clock.Now()
	for nodes := c.view.Load().owners; ; nodes = c.all() {
		err := syncAll(ctx, nodes)
		v := c.settledView()
		if v.heard() >= began {
			return nil
		}
		// A new primary takes a few round trips to find and to link. One that is failing is not waited for.
		took, limit := clock.Now().Sub(began), min(c.store.opts.Timeout, c.store.opts.MaxLag)
		if slices.ContainsFunc(v.owners, (*node).failing) || took > limit || !v.whole && clock.Now().Sub(v.wholeUntil) > limit ||
			!pause(ctx, time.Millisecond+took/2, nil) {
			return cmp.Or(err, ctx.Err(), errNoPrimary)
		}
	}
}

// relearn asks every primary for its slots, until they have them all and each that is leaving has somewhere to go.
func (c *cluster) relearn(ctx context.Context) error {
	for wait := time.Millisecond; ; wait *= 2 {
		err := syncAll(ctx, c.all())
		if v := c.settledView(); v.whole && !v.leadsNowhere() || wait > maxBackoff/8 || !pause(ctx, wait, nil) {
			return err
		}
	}
}

// wholeView returns the view. If a slot has only just lost its primary it first asks who has it, since it may have changed hands.
func (c *cluster) wholeView(ctx context.Context) *view {
	v := c.view.Load()
	if v.whole {
		return v
	}
	ctx, cancel := context.WithTimeout(ctx, v.wholeUntil.Add(min(c.store.opts.Timeout, c.store.opts.MaxLag)).Sub(clock.Now()))
	defer cancel()
	for ; !v.whole && ctx.Err() == nil && !slices.ContainsFunc(v.owners, (*node).failing); v = c.view.Load() {
		_ = c.relearn(ctx) // What is still missing will be owed.
	}
	return v
}

// settledView returns the view once the caches have been told of its gaps.
func (c *cluster) settledView() *view {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.Load()
}

func syncAll(ctx context.Context, nodes []*node) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	beats := make([]*heartbeat, len(nodes))
	for i, n := range nodes {
		beats[i] = n.link.join()
	}
	for i, n := range nodes {
		err = cmp.Or(err, n.link.await(ctx, beats[i]))
	}
	return err
}
