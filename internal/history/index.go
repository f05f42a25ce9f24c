package history

import (
	"cmp"
	"slices"
	"sort"
)

// subject is something that an invalidation covers, as seen by one process or, with process 0, by the fleet.
type subject struct {
	id      uint32
	process uint16
	cache   uint8
	scope   scope
}

type scope uint8

const (
	ofKey scope = iota
	ofPart
	ofTag
	ofAbsences
	ofCache
)

func keyOf(e *Event) subject { return subject{id: e.Key, cache: e.Cache} }

// step says that after the time from, event vouches for the time reach.
type step struct {
	from, reach Time
	event       *Event
}

// stairs answer "which step reaches furthest, of those before this time?" by binary search.
type stairs []step

func (s stairs) build() stairs {
	slices.SortFunc(s, func(a, b step) int { return cmp.Compare(a.from, b.from) })
	kept := s[:0]
	for _, next := range s {
		if len(kept) == 0 || next.reach > kept[len(kept)-1].reach {
			kept = append(kept, next)
		}
	}
	return kept
}

func (s stairs) before(t Time) step {
	if i := sort.Search(len(s), func(i int) bool { return s[i].from >= t }); i > 0 {
		return s[i-1]
	}
	return step{}
}

type stairsBy[K comparable] map[K]stairs

func (m stairsBy[K]) add(key K, from, reach Time, e *Event) {
	m[key] = append(m[key], step{from, reach, e})
}

func (m stairsBy[K]) build() {
	for key, s := range m {
		m[key] = s.build()
	}
}

type valueID struct {
	key subject
	at  Time
}

// index holds what reads are checked against. Reads themselves take no room in it.
type index struct {
	// floors reach to the time before which a subject's values are old.
	floors stairsBy[subject]
	// syncs reach to the start of a Sync that returned nil.
	syncs stairsBy[uint16]
	// absences reach to the start of a load that found no key. The other two reach to a load's end.
	absences, absenceEnds, failureEnds stairsBy[subject]

	accepted, sets map[valueID]*Event
	deliveries     map[uint16][]*Event
	invalidations  []*Event
	loads, calms   []*Event
}

func newIndex(events []Event) *index {
	x := &index{
		floors: stairsBy[subject]{}, syncs: stairsBy[uint16]{},
		absences: stairsBy[subject]{}, absenceEnds: stairsBy[subject]{}, failureEnds: stairsBy[subject]{},
		accepted: map[valueID]*Event{}, sets: map[valueID]*Event{}, deliveries: map[uint16][]*Event{},
	}
	for i := range events {
		x.add(&events[i])
	}
	for _, list := range x.deliveries {
		slices.SortFunc(list, byStart)
	}
	slices.SortFunc(x.loads, byStart)
	for _, e := range x.invalidations {
		x.addFloors(e)
	}
	x.syncs.build()
	for _, m := range []stairsBy[subject]{x.floors, x.absences, x.absenceEnds, x.failureEnds} {
		m.build()
	}
	return x
}

func byStart(a, b *Event) int { return cmp.Compare(a.Start, b.Start) }

func (x *index) add(e *Event) {
	if e.Kind.invalidates() {
		x.invalidations = append(x.invalidations, e)
	}
	switch key := keyOf(e); e.Kind {
	case Set:
		x.sets[valueID{key, e.At}] = e
	case Accept:
		x.accepted[valueID{key, e.At}] = e
	case Sync:
		if e.Outcome == OK {
			x.syncs.add(e.Process, e.End, e.Start, e)
		}
	case Delivered:
		x.deliveries[e.Process] = append(x.deliveries[e.Process], e)
	case Calm:
		x.calms = append(x.calms, e)
	case Load:
		x.loads = append(x.loads, e)
		switch e.Outcome {
		case Absent:
			x.absences.add(key, e.End, e.At, e)
			x.absenceEnds.add(key, e.End, e.End, e)
		case SourceFailed:
			x.failureEnds.add(key, e.End, e.End, e)
		}
	}
}

func (x *index) addFloors(e *Event) {
	landed := e.End
	if e.Outcome != OK {
		if landed = never; x.deliveryOf(e) != nil {
			landed = x.deliveryOf(e).End
		}
	}
	add := func(scope scope, id uint32, floor Time) {
		x.floors.add(subject{id, e.Process, e.Cache, scope}, e.End, floor, e)
		x.floors.add(subject{id, 0, e.Cache, scope}, landed, floor, e)
	}
	switch e.Kind {
	case InvalidateTag:
		add(ofTag, uint32(e.Tag), e.Start)
		add(ofAbsences, 0, e.Start)
	case Clear:
		add(ofCache, 0, e.Start)
	default:
		add(ofKey, e.Key, e.Start)
		if e.Part != 0 {
			add(ofPart, e.Key, e.Part)
		}
	}
}

// deliveryOf returns the proof that an owed invalidation has landed. There is none if its process was killed first.
func (x *index) deliveryOf(e *Event) *Event {
	list := x.deliveries[e.Process]
	if i := sort.Search(len(list), func(i int) bool { return list[i].Start > e.End }); i < len(list) {
		return list[i]
	}
	return nil
}
