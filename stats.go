package larder

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/larder/larder/internal/local"
	"github.com/larder/larder/internal/observe"
)

// Stats counts what a cache has done in this process.
type Stats struct {
	// Name is [Options.Name].
	Name string

	// LocalHits and LocalMisses add up to the number of reads. One whose flight comes back outdated begins again, and counts again.
	LocalHits, LocalMisses uint64
	// StaleHits counts reads that were answered from a stale window.
	StaleHits uint64
	// Filtered counts local misses that the filter of KnownKeys answered.
	Filtered uint64
	// Coalesced counts local misses that shared another caller's flight.
	Coalesced uint64
	// RedisHits counts flights that Redis answered, and RedisMisses those that found nothing there at first.
	// One that waits for another process's load counts as both.
	RedisHits, RedisMisses uint64
	// RedisErrors counts flights that went on without Redis, or whose fill failed.
	RedisErrors uint64
	// RefusedLeases counts those of them that Redis answered with an error, as when it is full or read-only.
	// While it rises, each process loads for itself.
	RefusedLeases uint64
	// CorruptEntries counts entries in Redis that could not be read, and were treated as misses.
	CorruptEntries uint64
	// LeaseWaits counts flights that waited for another's load.
	LeaseWaits uint64

	// Loads counts keys asked of the source, and LoadErrors those that failed. An absence is not a failure.
	Loads, LoadErrors uint64
	// LoadLatency times the calls of the loaders. A batch is one call.
	LoadLatency Latency
	// Refreshes counts flights in the background, and RefreshErrors those that failed. Most find a newer value in Redis.
	Refreshes, RefreshErrors uint64
	// LoadsShed counts flights that ended with ErrOverloaded.
	LoadsShed uint64
	// RejectedFills counts values that were not stored because their lease was gone, usually to an invalidation.
	RejectedFills uint64
	// OversizeValues counts values that MaxValueBytes kept out of Redis.
	OversizeValues uint64

	// Evictions counts copies removed to make room, and Expirations those removed for their age.
	Evictions, Expirations uint64
	// Drops counts copies removed by Invalidate, by Clear or by a gap in the link.
	// One that a tag covers stays, unused, until it is replaced.
	Drops uint64
	// Entries and Bytes describe process memory now. With MaxEntries alone, values are not weighed.
	Entries int
	Bytes   int64
	// Absences is how many are cached in process memory. They are not among Entries, but are in Bytes.
	Absences int
}

// Latency is a histogram of durations.
type Latency struct {
	Count uint64
	Sum   time.Duration
	// Buckets are in rising order, and each counts all the durations up to its bound.
	Buckets [17]struct {
		UpTo  time.Duration
		Count uint64
	}
}

// String gives the count and the mean.
func (l Latency) String() string {
	return fmt.Sprintf("%d×%v", l.Count, l.Sum/time.Duration(max(l.Count, 1))) //nolint:gosec // No count is that large.
}

type counters struct {
	loadTime observe.Histogram

	localMisses, coalesced                                     atomic.Uint64
	redisHits, redisMisses, redisErrors, refused, corrupt      atomic.Uint64
	leaseWaits, loads, loadErrors, shed, rejectedFill          atomic.Uint64
	passiveHits, staleHits, filtered, refreshes, refreshErrors atomic.Uint64
	oversize                                                   atomic.Uint64
}

// Stats returns the cache's counters. They are not all read in the same instant.
func (c *Cache[K, V]) Stats() Stats {
	tier, n := c.copies.Stats(), &c.counters
	var absent local.Stats
	if c.absences != nil {
		absent = c.absences.Stats()
	}
	return Stats{
		Name:           c.opts.Name,
		LoadLatency:    Latency(n.loadTime.Snapshot()),
		Drops:          tier.Deletions,
		LocalHits:      tier.Hits + absent.Hits + n.passiveHits.Load(),
		StaleHits:      n.staleHits.Load(),
		Filtered:       n.filtered.Load(),
		Refreshes:      n.refreshes.Load(),
		RefreshErrors:  n.refreshErrors.Load(),
		LocalMisses:    n.localMisses.Load(),
		Coalesced:      n.coalesced.Load(),
		RedisHits:      n.redisHits.Load(),
		RedisMisses:    n.redisMisses.Load(),
		RedisErrors:    n.redisErrors.Load(),
		RefusedLeases:  n.refused.Load(),
		CorruptEntries: n.corrupt.Load(),
		LeaseWaits:     n.leaseWaits.Load(),
		Loads:          n.loads.Load(),
		LoadErrors:     n.loadErrors.Load(),
		LoadsShed:      n.shed.Load(),
		RejectedFills:  n.rejectedFill.Load(),
		OversizeValues: n.oversize.Load(),
		Evictions:      tier.Evictions,
		Expirations:    tier.Expirations,
		Entries:        tier.Entries,
		Bytes:          tier.Bytes + absent.Bytes,
		Absences:       absent.Entries,
	}
}
