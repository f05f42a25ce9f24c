package history

import (
	"fmt"
	"slices"
)

// maxLoadsOfKey is how many loads of one key a process may run at once.
const maxLoadsOfKey = 3

func (c checker) checkConcurrentLoads() {
	running := map[subject][]*Event{}
	admit := func(group subject, e *Event, limit int, promise Promise) {
		others := slices.DeleteFunc(running[group], func(other *Event) bool { return other.End <= e.Start })
		if len(others) >= limit {
			c.violate(promise, fmt.Sprintf("the process was running %d loads already", len(others)), e, others...)
		}
		running[group] = append(others, e)
	}
	for _, e := range c.loads {
		admit(subject{e.Key, e.Process, e.Cache, ofKey}, e, maxLoadsOfKey, LoadsOfKey)
		if e.Flags&SameBatch == 0 {
			admit(subject{0, e.Process, e.Cache, ofCache}, e, c.rules.Caches[e.Cache].MaxLoads, LoadCap)
		}
	}
}

// checkOneLoad allows each key of the calm's cache one load, and one more for each invalidation.
// The calm must be too short for anything to expire.
func (c checker) checkOneLoad(calm *Event) {
	ofKeys, ofAll := map[uint32]int{}, 0
	for _, e := range c.invalidations {
		switch {
		case e.Cache != calm.Cache || e.End < calm.Start || e.Start > calm.End:
		case e.Kind == Invalidate:
			ofKeys[e.Key]++
		default:
			ofAll++
		}
	}
	loads := map[uint32][]*Event{}
	for _, e := range c.loads {
		if e.Cache != calm.Cache || !within(e, calm) {
			continue
		}
		if earlier, n := loads[e.Key], ofKeys[e.Key]+ofAll; len(earlier) > n {
			why := fmt.Sprintf("load %d of a key that was invalidated %d times, with no fault", len(earlier)+1, n)
			c.violate(OneLoad, why, e, append(slices.Clone(earlier), calm)...)
		}
		loads[e.Key] = append(loads[e.Key], e)
	}
}
