package redisstore

import (
	"cmp"
	"slices"
	"time"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/observe"
)

// Stats describes a store's dealings with Redis, and its caches.
type Stats struct {
	// Prefix and MaxLag are the options in force.
	Prefix string
	MaxLag time.Duration

	// RedisLatency times pipelines, from their sending to their reply or their timeout.
	RedisLatency larder.Latency
	// Primaries is how many servers have keys, and OpenBreakers how many of those reads now go without.
	Primaries, OpenBreakers int

	// LinkAge is how long ago this process was last proven current, on the link that is furthest behind.
	// It is about a second at most while the links work, and zero in Mode TTLOnly. Past MaxLag, copies are not trusted.
	LinkAge time.Duration
	// InvalidationLag times heartbeats, which travel the path of invalidations, from their sending until this process has applied them.
	InvalidationLag larder.Latency
	// Gaps counts the times that a link began anew, and the copies that it covered were discarded. Starting up counts too.
	Gaps uint64
	// Owed is how many keys, tags and clears have yet to reach Redis.
	Owed int

	// Caches has the open caches, by name.
	Caches []larder.Stats
}

// observed is what a cache's listener offers besides the store's contract, which cannot name the type Stats.
type observed interface {
	Stats() larder.Stats
	Observe(observe.Observer)
}

// Stats returns the store's counters. They are not all read in the same instant.
func (s *Store) Stats() Stats {
	stats := Stats{
		Prefix: s.opts.Prefix, MaxLag: s.opts.MaxLag, Gaps: s.gaps.Load(), Owed: s.ledger.owed(),
		RedisLatency: larder.Latency(s.latency.Snapshot()), InvalidationLag: larder.Latency(s.lag.Snapshot()),
	}
	for _, n := range s.nodes() {
		if stats.Primaries++; n.breaker.err() != nil {
			stats.OpenBreakers++
		}
	}

	s.mu.RLock()
	if s.opts.Mode != TTLOnly {
		stats.LinkAge = clock.Now().Sub(s.lastHeard)
	}
	caches := make([]observed, 0, len(s.shelves))
	for _, shelf := range s.shelves {
		caches = append(caches, shelf.spec.Listener.(observed))
	}
	s.mu.RUnlock() // A heartbeat that waited for the lock would hold up every invalidation.
	for _, c := range caches {
		stats.Caches = append(stats.Caches, c.Stats())
	}
	slices.SortFunc(stats.Caches, func(a, b larder.Stats) int { return cmp.Compare(a.Name, b.Name) })
	return stats
}

// Observe is how package larderotel attaches itself to the store and its caches, later ones too. Programs do not call it.
func (s *Store) Observe(o observe.Observer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observer.Set(o)
	for _, shelf := range s.shelves {
		shelf.spec.Listener.(observed).Observe(o)
	}
}
