package redisstore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

// This file sends invalidations to a cluster, where no script can do all of one in a single step.
//
// Between its steps a page could be built again from a product that is yet to be deleted. So the steps are
// announced with a begin and an end, and a loader that reads its own cache waits for the end.

const (
	// maxEndWait is how long such a loader waits. An invalidation that took nearly as long is sent again.
	maxEndWait  = 250 * time.Millisecond
	slowSpread  = 200 * time.Millisecond
	maxUnderWay = 1024
	// maxRounds bounds those repeats. Even a slow round mends one more level of values that are built from each other.
	maxRounds = 4
)

func (s *shortfall) add(st step, err error) {
	s.cause, s.homes = cmp.Or(s.cause, err), s.homes|st.home
	if st.home == 0 {
		s.keys[st.name] = true
	}
}

// step removes one record: a key's, or the era's in one home.
type step struct {
	record, name string
	home         homeSet
	cmd          *redis.Cmd
}

// part is one primary's steps, and the announcement that follows them.
type part struct {
	steps    []step
	announce *redis.Cmd
	parcel   parcel
}

// spread delivers an invalidation of up to namesPerMessage names, and adds what it misses to short.
// Of tags and clears it visits only the given homes. It reports whether a loader may have stopped waiting for its end.
func (c *cluster) spread(ctx context.Context, inv invalidation, homes homeSet, short *shortfall) (slow bool) {
	s, v, began := c.store, c.wholeView(ctx), clock.Now()
	parts, astray := map[*node]*part{}, []step(nil)
	for _, st := range c.stepsOf(inv, homes, v) {
		seat := v.seats[format.SlotOf(st.record)]
		if seat == nil {
			short.add(st, errNoPrimary)
			continue
		}
		if parts[seat.node] == nil {
			parts[seat.node] = &part{}
		}
		parts[seat.node].steps = append(parts[seat.node].steps, st)
	}

	// The origin is not quite this store's, which would make it ignore a message of one key.
	single, origin := inv.verb == format.VerbDrop && len(inv.names) == 1, s.origin
	if !single {
		origin += "/" + s.newToken()
	}
	text := func(steps ...step) string {
		names := inv.names
		if inv.verb == format.VerbDrop {
			names = nil
			for _, st := range steps {
				names = append(names, st.name)
			}
		}
		return format.Message{Verb: inv.verb, Origin: origin, Cache: inv.cache, Body: strings.Join(names, " ")}.String()
	}
	bracket := func(verb string) *redis.Cmd {
		return invalidateScript.call(0, s.channel, format.Message{Verb: verb, Origin: s.id, Cache: inv.cache, Body: origin}.String())
	}
	for n, p := range parts {
		m := text(p.steps...)
		if single {
			p.announce = invalidateScript.call(1, p.steps[0].record, s.channel, m)
			p.steps[0].cmd, p.parcel = p.announce, n.send(nil, 0, p.announce)
			continue
		}
		cmds := []redis.Cmder{bracket(format.VerbBegin)}
		for _, st := range p.steps {
			cmds = append(cmds, st.cmd)
		}
		p.announce = invalidateScript.call(0, s.channel, m)
		p.parcel = n.send(nil, 2*len(m), append(cmds, p.announce)...)
		defer n.send(nil, 0, bracket(format.VerbEnd))
	}

	for _, p := range parts {
		for _, st := range p.steps {
			if err := cmp.Or(p.parcel.result(ctx, st.cmd), p.parcel.result(ctx, p.announce)); redirected(err) {
				astray = append(astray, st)
			} else if err != nil {
				short.add(st, err)
			}
		}
	}
	c.followRedirections(ctx, astray, text, short)
	return !single && clock.Now().Sub(began) > slowSpread
}

func (c *cluster) stepsOf(inv invalidation, homes homeSet, v *view) (steps []step) {
	add := func(st step) {
		st.cmd = cmp.Or(st.cmd, redis.NewCmd(context.Background(), "del", st.record))
		steps = append(steps, st)
	}
	if inv.verb == format.VerbDrop {
		for _, name := range inv.names {
			add(step{record: c.store.names().Entry(inv.cache, name), name: name})
		}
		return steps
	}
	for home, tag := range format.HomeTags() {
		st := step{record: c.store.names().Era(inv.cache, tag), home: 1 << home}
		// An era in a home that is not in use is left from before slots moved, and must not come back into use.
		if seat := v.seats[format.HomeSlot(home)]; inv.verb == format.VerbTags && seat != nil && seat.homeBit == st.home {
			st.cmd = c.store.untagCommand(inv, tag, "")
		}
		if homes&st.home != 0 {
			add(st)
		}
	}
	return steps
}

// followRedirections deletes records that were not where the view had them.
func (c *cluster) followRedirections(ctx context.Context, steps []step, text func(...step) string, short *shortfall) {
	if len(steps) == 0 {
		return
	}
	for _, n := range c.all() {
		n.link.hurry.ring()
	}
	cmds := make([]redis.Cmder, len(steps))
	for i, st := range steps {
		cmds[i] = invalidateScript.call(1, st.record, c.store.channel, text(st))
	}
	p := c.detour.send(nil, 0, cmds...)
	for i, st := range steps {
		if err := p.result(ctx, cmds[i]); err != nil {
			short.add(st, err)
		}
	}
}

// underWay holds the invalidations whose begin has been heard, and not their end.
type underWay struct {
	mu   sync.Mutex // guards open
	open map[opening]ending
	// ended counts the ends that have been heard.
	ended atomic.Uint64
}

// opening with no cache stands for whatever began while the node's link had a gap.
type opening struct {
	node      *node
	cache, id string
}

type ending struct {
	heard chan struct{}
	lapse clock.Time
}

func (u *underWay) missed(n *node) { u.note(n, format.Message{Verb: format.VerbBegin}) }

func (u *underWay) note(n *node, m format.Message) {
	u.mu.Lock()
	defer u.mu.Unlock()
	key, now := opening{n, m.Cache, m.Body}, clock.Now()
	if m.Verb == format.VerbEnd {
		u.ended.Add(1)
		if e, ok := u.open[key]; ok {
			close(e.heard)
			delete(u.open, key)
		}
		return
	}
	if u.open == nil {
		u.open = map[opening]ending{}
	} else if len(u.open) >= maxUnderWay {
		maps.DeleteFunc(u.open, func(_ opening, e ending) bool { return e.lapse < now })
	}
	u.open[key] = ending{make(chan struct{}), now.Add(maxEndWait)}
}

// await waits for the end of those of the cache, and reports whether there were any, or any has ended since the count was taken.
func (u *underWay) await(ctx context.Context, cache string, ended uint64) bool {
	var ends []ending
	u.mu.Lock()
	for key, e := range u.open {
		if e.lapse < clock.Now() {
			delete(u.open, key)
		} else if key.cache == cache || key.cache == "" {
			ends = append(ends, e)
		}
	}
	u.mu.Unlock()
	for _, e := range ends {
		wait, cancel := context.WithTimeout(ctx, e.lapse.Sub(clock.Now()))
		select {
		case <-e.heard:
		case <-wait.Done():
		}
		cancel()
	}
	return len(ends) > 0 || u.ended.Load() != ended
}

// ownLink is the link as a loader needs it to read its own cache on a cluster.
type ownLink struct {
	shelf *shelf
	load  store.Load
}

func (l ownLink) Sync(ctx context.Context) error {
	s := l.shelf.store
	began, ended := clock.Now(), s.cluster.underWay.ended.Load()
	err := s.Sync(ctx)
	// A primary that is to take a fill, but was not heard, may have announced a begin.
	if err != nil && slices.ContainsFunc(l.load.Leased(), func(t *store.Ticket) bool {
		heard, _ := l.shelf.Cover(t.Key)
		return heard < began
	}) {
		clock.Sleep(ctx, began.Add(maxEndWait).Sub(clock.Now()))
	}
	if s.cluster.underWay.await(ctx, l.shelf.spec.Name, ended) {
		err = s.Sync(ctx)
	}
	return err
}
