package larder

import "github.com/larder/larder/internal/budget"

// job is work for the crew, the cache's own goroutines: flights, and the stage at which they enter read.go.
type job[K comparable, V any] struct {
	stage   stage
	flights []*flightOf[K, V]
	slot    *budget.Slot // with atLease only
}

type stage uint8

const (
	atRedis  stage = iota // they are to read Redis
	atMiss                // they have, and it had no entry for them
	atLease               // they have a slot
	atWakeUp              // they were parked, and are now in Cache.woken
)

// run is what the crew does with a job.
func (c *Cache[K, V]) run(j job[K, V]) {
	switch j.stage {
	case atRedis:
		c.fetch(j.flights)
	case atMiss:
		c.loadMissed(c.sortMisses(j.flights), true)
	case atLease:
		c.leaseAndLoad(j.flights, j.slot)
	case atWakeUp:
		c.resume()
	}
}

// handOver gives the crew flights that their caller has had to itself until now.
func (c *Cache[K, V]) handOver(j job[K, V]) {
	if len(j.flights) == 0 {
		return
	}
	for _, f := range j.flights {
		f.Share()
	}
	c.crew.Go(j)
}

// goFetch has the crew run one flight from its beginning.
func (c *Cache[K, V]) goFetch(f *flightOf[K, V]) {
	c.crew.Go(job[K, V]{stage: atRedis, flights: []*flightOf[K, V]{f}})
}
