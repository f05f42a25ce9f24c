package larder

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/larder/larder/internal/budget"
	"github.com/larder/larder/internal/flight"
	"github.com/larder/larder/internal/observe"
)

// This file limits the loads that run at once. Each needs a slot of the cache's budget.

// queuedPerLoad is how many loads may wait for each slot, by default.
const queuedPerLoad = 128

// Budget is a limit on loads that caches in front of one database can share.
type Budget struct {
	slots *budget.Budget
}

// NewBudget returns a budget for maxLoads loads at once, with up to 128 times as many waiting.
// [New] refuses one whose maxLoads is not positive.
func NewBudget(maxLoads int) *Budget {
	if maxLoads <= 0 {
		return &Budget{}
	}
	return &Budget{budget.New(maxLoads, defaultQueue(maxLoads))}
}

func defaultQueue(maxLoads int) int { return min(maxLoads, 1<<20) * queuedPerLoad }

// takeSlot returns the right to run one load, and whether that took a wait. Or it fails all the flights.
func (c *Cache[K, V]) takeSlot(flights []*flightOf[K, V]) (slot *budget.Slot, waited bool) {
	slots, background := c.opts.Budget.slots, flights[0].Kind == flight.Refresh
	if !background {
		if slot := slots.TryAcquire(); slot != nil {
			return slot, false
		}
	}

	wait := beginStep(observe.SlotWait, flights)
	request := slots.NewRequest()
	defer request.Cancel()
	var err error
	if background {
		request.EnqueueInBackground()
	} else {
		for _, f := range flights {
			f.Task.dependents.lendTo(request)
		}
		err = request.Enqueue()
	}
	if err == nil {
		newest := slices.MaxFunc(flights, func(a, b *flightOf[K, V]) int { return cmp.Compare(a.Task.created, b.Task.created) })
		timer := time.NewTimer(c.waitLeft(newest))
		defer timer.Stop()
		select {
		case slot := <-request.Granted():
			wait.end("granted", nil)
			return slot, true
		case <-timer.C:
			err = fmt.Errorf("no load slot came free within LoadTimeout (%v)", c.opts.LoadTimeout)
		case <-c.life.Done():
		}
	}
	if c.closed() {
		err = ErrClosed
	} else {
		c.counters.shed.Add(uint64(len(flights)))
		err = fmt.Errorf("%w: %w", ErrOverloaded, err)
		c.log.Warn("larder: the source cannot keep up; loads are being shed", "error", err)
	}
	wait.end("failed", err)
	for _, f := range flights {
		c.fail(f, err)
	}
	return nil, false
}
