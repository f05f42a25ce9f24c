package redisstore

import (
	"strings"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

// This file passes what the links hear to the caches.

// deliver applies a message from a node's link.
func (s *Store) deliver(from *node, payload string) {
	m, ok := format.ParseMessage(payload)
	switch {
	case !ok:
		// It may be a newer release's way of invalidating.
		s.log.Warn("larder: unknown message; dropping all local copies")
		s.eachListener(store.Listener.DropAll)
	case s.cluster != nil && (m.Verb == format.VerbBegin || m.Verb == format.VerbEnd):
		s.cluster.underWay.note(from, m)
	case m.Origin != s.origin || m.Verb != format.VerbDrop || strings.Contains(m.Body, " "):
		// A process applies its own invalidations when Redis answers. With several keys that may be too late:
		// the loader of one could sync in the meantime, and then read the old copy of another.
		s.apply(invalidation{m.Cache, m.Verb, strings.Split(m.Body, " ")})
	}
}

// apply tells the cache, if this process has it.
func (s *Store) apply(inv invalidation) {
	s.withShelf(inv.cache, func(shelf *shelf) {
		switch listener := shelf.spec.Listener; inv.verb {
		case format.VerbDrop:
			listener.Drop(inv.names)
		case format.VerbTags:
			listener.DropTags(inv.names)
		case format.VerbWake:
			listener.Wake(inv.names[0])
		default:
			listener.DropAll()
		}
	})
}

func (s *Store) withShelf(cache string, use func(*shelf)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if shelf := s.shelves[cache]; shelf != nil {
		use(shelf)
	}
}

func (s *Store) eachListener(tell func(store.Listener)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, shelf := range s.shelves {
		tell(shelf.spec.Listener)
	}
}

// markGap discards the copies and flights that a node's link covers, since it may have missed messages.
func (s *Store) markGap(n *node) {
	s.gaps.Add(1)
	if s.cluster != nil {
		s.cluster.markGap(n)
	} else {
		s.eachListener(store.Listener.DropAll)
	}
}

// markHeard tells the caches that a heartbeat sent to the node at the given time has returned.
func (s *Store) markHeard(n *node, sent clock.Time) {
	if s.cluster != nil {
		s.cluster.mu.Lock() // Or a new view would vouch for copies before its gaps had discarded them.
		defer s.cluster.mu.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	n.heard.Store(max(n.heard.Load(), int64(sent)))
	if s.heard = clock.Time(n.heard.Load()); s.cluster != nil {
		s.heard = s.cluster.view.Load().heard()
	}
	s.lastHeard = max(s.lastHeard, s.heard)
	for _, shelf := range s.shelves {
		shelf.spec.Listener.Heard(s.heard)
	}
}
