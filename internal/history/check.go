package history

import (
	"slices"
	"time"
)

// Promise names what a violation breaks.
type Promise string

// The promises that are checked.
const (
	OwnWrites  Promise = "own writes"
	BoundedLag Promise = "bounded lag"
	Synced     Promise = "Sync"
	Delivery   Promise = "delivery"
	Expiry     Promise = "TTL"
	SameValue  Promise = "same value"
	NoFailure  Promise = "no failure"
	LoadCap    Promise = "MaxLoads"
	LoadsOfKey Promise = "three loads of a key"
	OneLoad    Promise = "one load"
)

// slack is how long after a loader returns the cache may take its absence or its error.
// No hook tells when it does, and the process may be frozen in between. Values need no slack.
const slack = 5 * time.Second

type checker struct {
	*index
	*Report
}

// Check checks every event, in O(n log n) time. Its memory does not grow with the number of reads.
func Check(h History, rules Rules) *Report {
	c := checker{newIndex(h.Events), &Report{Broken: map[Promise]int{}, history: h, rules: rules}}
	for i := range h.Events {
		e := &h.Events[i]
		c.count(e)
		switch {
		case e.Kind.reads():
			c.checkRead(e)
		case e.Kind.invalidates() && e.Outcome == Failed:
			c.violate(NoFailure, "an invalidation failed, and is not being retried", e)
		}
	}
	c.checkConcurrentLoads()
	for _, calm := range c.calms {
		c.checkOneLoad(calm)
	}
	return c.Report
}

func (c checker) checkRead(e *Event) {
	cache := &c.rules.Caches[e.Cache]
	switch e.Outcome {
	case OK:
		c.checkValue(e, cache)
	case Absent:
		c.checkAbsence(e, cache)
	case Damaged:
		c.violate(SameValue, "the value's contents are not what was loaded", e)
	case SourceFailed:
		if load := c.failureEnds[keyOf(e)].before(e.End + 1); load.event == nil || load.reach.Add(slack) < e.Start {
			c.violate(NoFailure, "the read has the error of a load that it cannot have waited for", e, load.event)
		}
	case Failed:
		inCalm := func(calm *Event) bool { return within(e, calm) }
		if cache.MaxLoads > 0 || slices.ContainsFunc(c.calms, inCalm) {
			c.violate(NoFailure, "the read failed, though the source did not", e)
		}
	case Miss:
		if cache.MaxLoads > 0 && e.Kind != Peek {
			c.violate(NoFailure, "the read neither found the key nor loaded it", e)
		}
	}
}

func within(e, period *Event) bool { return e.Start > period.Start && e.End < period.End }

func (c checker) checkValue(e *Event, cache *CacheRules) {
	id := valueID{keyOf(e), e.At}
	accepted := c.accepted[id]
	if accepted == nil || accepted.Version != e.Version {
		c.violate(SameValue, "no such value was loaded for this key", e)
		return
	}
	life := cache.TTL
	if e.Flags&Stale != 0 || e.Flags&(FromMemory|FromRedis|FromSource) == 0 {
		life += max(cache.StaleWhileRevalidate, cache.StaleIfError)
	}
	if e.Start > accepted.End.Add(life) {
		c.violate(Expiry, "the value is past its life", e, accepted)
	}

	at := e.At
	if cache.MaxLoads == 0 {
		// A Set may take effect at any time until it returns.
		if at = never; c.sets[id] != nil {
			at = c.sets[id].End
		}
	}
	_ = c.isCurrent(e, ofKey, e.Key, at) && c.isCurrent(e, ofCache, 0, at) &&
		(e.Tag == 0 || c.isCurrent(e, ofTag, uint32(e.Tag), at)) &&
		(e.Part == 0 || c.isCurrent(e, ofPart, e.Key, e.Part))
}

// checkAbsence credits the read with the latest load that could have answered it, since an absence carries no time.
func (c checker) checkAbsence(e *Event, cache *CacheRules) {
	load := c.absences[keyOf(e)].before(e.End + 1)
	if load.event == nil {
		c.violate(SameValue, "no load has found this key absent", e)
		return
	}
	if last := c.absenceEnds[keyOf(e)].before(e.End + 1); e.Start > last.reach.Add(cache.NotFoundTTL+slack) {
		c.violate(Expiry, "the absence is past its life", e, last.event)
	}
	_ = c.isCurrent(e, ofKey, e.Key, load.reach) && c.isCurrent(e, ofCache, 0, load.reach) && c.isCurrent(e, ofAbsences, 0, load.reach)
}

// isCurrent records a violation if a value from the time at was too old for the read.
func (c checker) isCurrent(e *Event, scope scope, id uint32, at Time) bool {
	if own := c.floors[subject{id, e.Process, e.Cache, scope}].before(e.Start); at < own.reach {
		c.violate(OwnWrites, "the process had invalidated this value itself", e, own.event)
		return false
	}
	fleet := c.floors[subject{id, 0, e.Cache, scope}]
	if at >= fleet.before(e.Start).reach {
		return true
	}
	broken := func(promise Promise, why string, floor step, sync *Event) bool {
		var proof *Event
		if floor.event.Outcome != OK {
			promise, why, proof = Delivery, "an owed invalidation was lost: "+why, c.deliveryOf(floor.event)
		}
		c.violate(promise, why, e, floor.event, proof, sync)
		return false
	}
	sync := c.syncs[e.Process].before(e.Start)
	if floor := fleet.before(sync.reach); at < floor.reach {
		return broken(Synced, "the value was invalidated before a Sync of this process", floor, sync.event)
	}
	excused := e.Flags&Stale != 0 && c.rules.Caches[e.Cache].StaleIfError > 0
	if floor := fleet.before(e.Start.Add(-c.rules.MaxLag)); at < floor.reach && !excused {
		return broken(BoundedLag, "the value was invalidated more than MaxLag before", floor, nil)
	}
	c.Lagging++
	return false
}
