package redisstore

import (
	"context"
	"sync/atomic"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

// shelf is one cache's part of the store. read.go, lease.go and fill.go have its round trips.
type shelf struct {
	store     *Store
	spec      store.Spec
	keyPrefix string

	// Arguments that every command repeats, boxed once.
	schema, headerField, valueField, leaseField, outcomeField, eraLife any
	// wakeup is the message for a key's waiters, up to the key.
	wakeup        any
	claims, fills jointScript

	// typicalSize follows the largest recent value, to size the batches and timeouts of reads.
	typicalSize atomic.Int64
	// era is the latest that Redis has named, or nil. Only eager reads need it.
	era      atomic.Pointer[string]
	detached atomic.Bool
}

func newShelf(s *Store, spec store.Spec) *shelf {
	sh := &shelf{
		store: s, spec: spec, schema: spec.Schema, keyPrefix: s.names().Entry(spec.Name, ""),
		headerField: format.HeaderField + spec.Schema, valueField: format.ValueField + spec.Schema,
		leaseField: format.LeaseField + spec.Schema, outcomeField: format.OutcomeField + spec.Schema,
		eraLife: spec.MaxLife.Milliseconds() + format.LeaseMillis,
		wakeup:  format.Message{Verb: format.VerbWake, Origin: s.id, Cache: spec.Name}.String(),
	}
	sh.claims = jointScript{claimScript, []any{sh.schema, format.LeaseMillis, s.id}}
	sh.fills = jointScript{fillScript, []any{sh.schema, s.channel, sh.wakeup}}
	return sh
}

func (s *shelf) Link(own store.Load) store.Link {
	if own != nil && s.store.cluster != nil {
		return ownLink{s, own}
	}
	return s.store
}

func (s *shelf) Cover(key string) (heard, gap clock.Time) {
	c, slot := s.store.cluster, format.SlotOf(s.keyPrefix+key)
	heard = c.view.Load().seats[slot].heard() // First, since a gap is marked before the heartbeat that follows it.
	return heard, clock.Time(c.gaps[slot].Load())
}

func (s *shelf) Detach() {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	s.detached.Store(true)
	delete(s.store.shelves, s.spec.Name)
}

func (s *shelf) Invalidate(ctx context.Context, keys []string) error {
	return s.invalidate(ctx, invalidation{s.spec.Name, format.VerbDrop, keys})
}

func (s *shelf) invalidate(ctx context.Context, inv invalidation) error {
	defer s.tellSuccessor(inv)
	return s.store.invalidate(ctx, inv)
}

// tellSuccessor covers a cache that has taken this one's name since it closed, and might not hear the message.
func (s *shelf) tellSuccessor(inv invalidation) {
	if s.detached.Load() {
		s.store.apply(inv)
	}
}

func (s *shelf) InvalidateTags(ctx context.Context, tags []string) error {
	return s.invalidate(ctx, invalidation{s.spec.Name, format.VerbTags, tags})
}

func (s *shelf) Clear(ctx context.Context) error {
	return s.invalidate(ctx, clearOf(s.spec.Name))
}

// mark notes the header or stamp that a flight relies on, for Mode Tracking.
func (s *shelf) mark(m *atomic.Uint64, text string) {
	if s.store.opts.Mode == Tracking {
		m.Store(markOf(text))
	}
}

func (s *shelf) key(t *store.Ticket) any {
	if t.Memo.Name == nil {
		t.Memo.Name = s.keyPrefix + t.Key
	}
	return t.Memo.Name
}

func (s *shelf) noteSize(n int) {
	if old := s.typicalSize.Load(); int64(n) > old || int64(n) < old/2 {
		s.typicalSize.Store(max(int64(n), old/16*15))
	}
}
