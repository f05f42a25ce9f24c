package observe

import (
	"slices"
	"sync/atomic"
	"time"
)

// Bounds are the upper ends of a histogram's buckets: from a round trip on loopback to the default LoadTimeout.
var Bounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
}

// Histogram counts durations, and passes each on to the hook's observer.
type Histogram struct {
	What  Timing
	Cache string
	Hook  *Hook

	sum    atomic.Int64
	counts [len(Bounds) + 1]atomic.Uint64
}

// Snapshot converts to larder.Latency, which describes it.
type Snapshot struct {
	Count   uint64
	Sum     time.Duration
	Buckets [len(Bounds)]struct {
		UpTo  time.Duration
		Count uint64
	}
}

// Add counts one duration.
func (h *Histogram) Add(took time.Duration) {
	bucket, _ := slices.BinarySearch(Bounds[:], took)
	h.counts[bucket].Add(1)
	h.sum.Add(int64(took))
	if o := h.Hook.Get(); o != nil {
		o.Timed(h.What, h.Cache, took)
	}
}

// Snapshot returns the counts so far.
func (h *Histogram) Snapshot() Snapshot {
	s := Snapshot{Sum: time.Duration(h.sum.Load())}
	for i, bound := range Bounds {
		s.Count += h.counts[i].Load()
		s.Buckets[i].UpTo, s.Buckets[i].Count = bound, s.Count
	}
	s.Count += h.counts[len(Bounds)].Load()
	return s
}
