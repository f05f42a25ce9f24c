package larder

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder/larder/internal/budget"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/flight"
	"github.com/larder/larder/internal/store"
)

// This file is about loaders that read caches themselves. Such a read must not use a copy
// that is a message behind, must not queue behind its own parent, and must not wait for itself.

const (
	// maxSyncWait bounds a Sync that the cache makes for its own sake.
	maxSyncWait = 250 * time.Millisecond
	// maxCatchUp is how long such a read waits for a heartbeat before it does without older copies.
	// It is short, because the read may still have to wait for Redis afterwards.
	maxCatchUp = 30 * time.Millisecond
)

// relation is how a key stands to the loads that are waiting for a read of it.
type relation uint8

const (
	unrelated relation = iota
	ownCache           // one of them is a batch of the same cache
	ownBatch           // that batch has the key, so the read needs a flight of its own
	ownKey             // one of them is the load of this key alone: a true cycle
)

// loadScope is the context of one call of a loader.
type loadScope struct {
	loadContext
	scope  scope
	bound  atomic.Int64 // a clock.Time: the earliest among the values that it has read
	began  clock.Time
	slot   *budget.Slot
	leased []*store.Ticket
	work   interface {
		belongsTo(cache any) bool
		isBatch() bool
		relation(cache, key any) relation
		// appendDependents appends the loads that wait for this one.
		appendDependents([]*loadScope) []*loadScope
	}

	syncMu sync.Mutex // guards synced
	synced map[store.Link]*linkSync
}

func (s *loadScope) Value(key any) any {
	if key == (scopeKey{}) {
		return &s.scope
	}
	return s.loadContext.Value(key)
}

func (s *loadScope) Leased() []*store.Ticket { return s.leased }

// catchUp prepares a read under parent, and returns how recently a copy or a flight must have begun to serve it.
//
// One Sync serves the whole load. A write that it misses is invalidated after the
// parent took its lease, so the invalidation of the parent's key will reject the fill.
func (c *Cache[K, V]) catchUp(ctx context.Context, parent *loadScope) clock.Time {
	if parent == nil || c.shelf == nil {
		return 0
	}
	var own store.Load
	if parent.work.belongsTo(c) {
		own = parent
	}
	run := parent.sync(c.shelf.Link(own))
	// On a cluster, a loader that reads its own cache must also wait for the invalidations that are under way.
	patient := own != nil && c.hearing.Sharded
	if !isClosed(run.done) && !patient {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, run.began.Add(maxCatchUp).Sub(clock.Now()))
		defer cancel()
	}
	select {
	case <-run.done:
		if run.err == nil {
			return 0
		}
	case <-ctx.Done():
	}
	switch {
	case !patient:
		return parent.began
	case isClosed(run.done):
		return run.ended // What was read during the wait may be from between two steps.
	}
	return clock.Now()
}

type linkSync struct {
	began, ended clock.Time
	done         chan struct{}
	err          error
}

func (s *linkSync) wait() error {
	<-s.done
	return s.err
}

// sync returns the load's one Sync of the link, which it starts if need be.
func (s *loadScope) sync(link store.Link) *linkSync {
	s.syncMu.Lock()
	defer s.syncMu.Unlock()
	if started := s.synced[link]; started != nil {
		return started
	}
	if s.synced == nil {
		s.synced = map[store.Link]*linkSync{}
	}
	run := &linkSync{began: clock.Now(), done: make(chan struct{})}
	s.synced[link] = run
	go func() {
		defer close(run.done)
		ctx, cancel := context.WithTimeout(s.life, maxSyncWait)
		defer cancel()
		run.err = link.Sync(ctx)
		run.ended = clock.Now()
	}()
	return run
}

// dependents are the loads that wait for a flight.
type dependents struct {
	mu      sync.Mutex // guards the fields below
	loads   []*loadScope
	request *budget.Request // the flight's latest wait for a slot
}

// waitUnder records that parent waits for f, and returns how f's key then stands to parent.
// The record comes first, so that of two loaders that begin to wait for each other at once, one notices.
func waitUnder[K comparable, V any](parent *loadScope, c *Cache[K, V], f *flightOf[K, V]) relation {
	for _, blocker := range f.Blockers() {
		parent.waitFor(&blocker.Task.dependents)
	}
	if f.Kind == flight.Peek {
		return unrelated
	}
	c.misses.flush()
	return parent.relationTo(c, f.Key)
}

// waitFor records that s waits for a flight.
func (s *loadScope) waitFor(d *dependents) {
	d.mu.Lock()
	d.loads = append(d.loads, s)
	request := d.request
	d.mu.Unlock()
	if request != nil {
		lend(request, s)
	}
}

func (d *dependents) appendTo(loads []*loadScope) []*loadScope {
	d.mu.Lock()
	defer d.mu.Unlock()
	return append(loads, d.loads...)
}

func (d *dependents) any() bool { return len(d.appendTo(nil)) > 0 }

// awaitedFirst moves to the front the flights that loaders wait for, since a slot may have been lent for their sake.
func awaitedFirst[K comparable, V any](flights []*flightOf[K, V]) {
	front := 0
	for i, f := range flights {
		if f.Task.dependents.any() {
			flights[front], flights[i] = f, flights[front]
			front++
		}
	}
}

// lendTo offers request the slots of all loads that wait for the flight, now or later.
func (d *dependents) lendTo(request *budget.Request) {
	d.mu.Lock()
	d.request = request
	loads := d.loads
	d.mu.Unlock()
	lend(request, loads...)
}

func lend(request *budget.Request, loads ...*loadScope) {
	for _, s := range withAncestors(loads) {
		request.Borrow(s.slot)
	}
}

// relationTo returns the closest relation of the key to s, or to a load that waits for s.
func (s *loadScope) relationTo(cache, key any) (closest relation) {
	for _, a := range withAncestors([]*loadScope{s}) {
		closest = max(closest, a.work.relation(cache, key))
	}
	return closest
}

// withAncestors returns the running loads among these, and all that wait for them, directly or not.
func withAncestors(loads []*loadScope) []*loadScope {
	var found []*loadScope
	seen := map[*loadScope]bool{}
	for queue := slices.Clone(loads); len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		if seen[s] || s.over.Load() {
			continue
		}
		seen[s], found = true, append(found, s)
		queue = s.work.appendDependents(queue)
	}
	return found
}
