package metrics

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/larder/larder"
	"github.com/larder/larder/redisstore"
)

// Cache is a larder.Cache of any types.
type Cache interface{ Stats() larder.Stats }

// Source is what one exporter reads: a store with its caches, other caches, or both.
// It gives each cache a name of its own, since two series with equal labels would fail a whole scrape.
type Source[C Cache] struct {
	store *redisstore.Store // may be nil
	// Prefix is the store's, or empty without one.
	Prefix string
	// Others holds the caches that are not the store's, by their reported names.
	Others map[string]C
}

// NewSource numbers those of the caches whose names are taken, by the store's present caches or by each other.
func NewSource[C Cache](store *redisstore.Store, caches []C) *Source[C] {
	s := &Source[C]{store: store, Others: map[string]C{}}
	var own []string
	if store != nil {
		stats := store.Stats()
		s.Prefix = stats.Prefix
		for _, c := range stats.Caches {
			own = append(own, c.Name)
		}
	}
	for _, c := range caches {
		s.Others[s.FreeName(c.Stats().Name, own...)] = c
	}
	return s
}

// FreeName returns the name under which a cache is reported: one that is neither among Others nor reserved.
// No Options.Name holds a '#'.
func (s *Source[C]) FreeName(name string, reserved ...string) string {
	free := cmp.Or(name, "#1")
	for n := 2; ; n++ {
		if _, taken := s.Others[free]; !taken && !slices.Contains(reserved, free) {
			return free
		}
		free = name + "#" + strconv.Itoa(n)
	}
}

// Read returns the store's Stats, or nil without one, and every cache's under its reported name.
func (s *Source[C]) Read() (store *redisstore.Stats, caches []larder.Stats) {
	if s.store != nil {
		store = new(s.store.Stats())
		for _, stats := range store.Caches {
			stats.Name = s.FreeName(stats.Name)
			caches = append(caches, stats)
		}
	}
	for name, c := range s.Others {
		stats := c.Stats()
		stats.Name = name
		caches = append(caches, stats)
	}
	return store, caches
}
