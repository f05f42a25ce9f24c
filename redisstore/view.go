package redisstore

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
)

// homeSet is a set of homes, one bit each. A server outside a cluster has the first.
type homeSet uint64

const allHomes = ^homeSet(0)

// view is what a process knows of a cluster's slots at one time. It never changes.
type view struct {
	seats  [format.SlotCount]*seat // nil where no primary is known
	owners []*node
	whole  bool // every slot has a seat
	// wholeUntil, if it is not whole, is when the last view that was ended.
	wholeUntil clock.Time
	// leaving has the slots that are being moved, and the seat that each goes to, or nil if that is unknown.
	leaving map[int]*seat
}

// seat is a primary's place in a view.
type seat struct {
	node  *node
	epoch int64
	// keeper has the eras and tags, in the slot of the hash tag home. It is node, unless that has no home.
	keeper  *node
	home    string
	homeBit homeSet
	// keeperSeat is nil if keeper is node.
	keeperSeat *seat
}

// claim is what a primary says of itself.
type claim struct {
	lines   string
	at      clock.Time
	id      string
	epoch   int64
	ranges  [][2]int
	leaving map[int]string // to the node with this id
	// hearsay is what it says of the peer whose slots are the newest. A deposed primary may not know that it is.
	hearsay *claim
}

// parseClaim reads a heartbeat's lines of CLUSTER NODES.
func parseClaim(lines string) claim {
	line, peer, _ := strings.Cut(lines, "\n")
	n := format.ParseNode(line)
	c := claim{lines: lines, at: clock.Now(), id: n.ID, epoch: n.Epoch, ranges: n.Ranges, leaving: n.Leaving}
	if peer != "" {
		c.hearsay = new(parseClaim(peer))
	}
	return c
}

func (c claim) same(other claim) bool {
	return c.id == other.id && c.epoch == other.epoch && slices.Equal(c.ranges, other.ranges) && maps.Equal(c.leaving, other.leaving) &&
		(c.hearsay == nil) == (other.hearsay == nil) && (c.hearsay == nil || c.hearsay.same(*other.hearsay))
}

func (c claim) eachSlot(visit func(slot int)) {
	for _, r := range c.ranges {
		for slot := r[0]; slot <= r[1]; slot++ {
			visit(slot)
		}
	}
}

// newView settles rival claims as Redis does: the higher epoch wins.
func newView(claims map[*node]claim) *view {
	v := &view{leaving: map[int]*seat{}}
	nodes := slices.SortedFunc(maps.Keys(claims), func(a, b *node) int {
		return cmp.Or(cmp.Compare(claims[a].epoch, claims[b].epoch), cmp.Compare(claims[a].at, claims[b].at))
	})
	byID, all := map[string]*seat{}, []*seat(nil)
	for _, n := range nodes {
		s := &seat{node: n, epoch: claims[n].epoch}
		byID[claims[n].id], all = s, append(all, s)
		claims[n].eachSlot(func(slot int) { v.seats[slot] = s })
	}
	for _, c := range claims {
		if h := c.hearsay; h != nil && (byID[h.id] == nil || byID[h.id].epoch < h.epoch) {
			h.eachSlot(func(slot int) {
				if s := v.seats[slot]; s != nil && s != byID[h.id] && s.epoch < h.epoch {
					v.seats[slot] = nil
				}
			})
		}
	}
	for n, c := range claims {
		for slot, to := range c.leaving {
			if s := v.seats[slot]; s != nil && s.node == n {
				v.leaving[slot] = byID[to]
			}
		}
	}
	v.assignHomes(all)

	for slot, s := range v.seats {
		if s != nil && (slot == 0 || v.seats[slot-1] != s) && !slices.Contains(v.owners, s.node) {
			v.owners = append(v.owners, s.node)
		}
	}
	v.whole = !slices.Contains(v.seats[:], nil)
	return v
}

func (v *view) assignHomes(all []*seat) {
	var first *seat
	for home, tag := range format.HomeTags() {
		slot := format.HomeSlot(home)
		_, leaving := v.leaving[slot]
		if s := v.seats[slot]; s != nil && s.keeper == nil && !leaving {
			s.keeper, s.home, s.homeBit = s.node, tag, 1<<home
			first = cmp.Or(first, s)
		}
	}
	if first == nil {
		v.seats = [format.SlotCount]*seat{}
		clear(v.leaving)
		return
	}
	for _, s := range all {
		if s.keeper == nil {
			s.keeper, s.home, s.homeBit, s.keeperSeat = first.node, first.home, first.homeBit, first
		}
	}
}

// heard returns the time up to which the seat's keys are known to have had no unheard invalidation.
func (s *seat) heard() clock.Time {
	if s == nil {
		return 0
	}
	return clock.Time(min(s.node.heard.Load(), s.keeper.heard.Load()))
}

// heard returns the same for all keys.
func (v *view) heard() clock.Time {
	if !v.whole {
		return 0
	}
	heard := clock.Never
	for _, n := range v.owners {
		heard = min(heard, clock.Time(n.heard.Load()))
	}
	return heard
}

// continues reports whether what the links covered under the old seat, they still cover.
func (s *seat) continues(old *seat) bool {
	if s == nil || old == nil {
		return s == old
	}
	return s.node == old.node && s.epoch == old.epoch && s.keeper == old.keeper && s.home == old.home
}

// leadsNowhere reports whether a slot is moving to a node that is not known yet.
func (v *view) leadsNowhere() bool {
	return slices.Contains(slices.Collect(maps.Values(v.leaving)), nil)
}
