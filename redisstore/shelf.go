package redisstore

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

// shelf is one cache's part of the store. This file reads; lease.go writes.
type shelf struct {
	store *Store
	spec  store.Spec

	// Arguments that every command repeats, boxed once.
	schema, headerField, valueField, leaseField, outcomeField, eraLife any

	// typicalSize follows the largest recent value, to size the batches and timeouts of reads.
	typicalSize atomic.Int64
	detached    atomic.Bool
}

func newShelf(s *Store, spec store.Spec) *shelf {
	return &shelf{
		store: s, spec: spec, schema: spec.Schema,
		headerField: format.HeaderField + spec.Schema, valueField: format.ValueField + spec.Schema,
		leaseField: format.LeaseField + spec.Schema, outcomeField: format.OutcomeField + spec.Schema,
		eraLife: spec.MaxLife.Milliseconds() + format.LeaseMillis,
	}
}

func (s *shelf) Link(own bool) store.Link {
	if own && s.store.cluster != nil {
		return ownLink{s}
	}
	return s.store
}

func (s *shelf) Cover(key string) (heard, gap clock.Time) {
	c, slot := s.store.cluster, format.SlotOf(s.store.names().Entry(s.spec.Name, key))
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

func (s *shelf) Read(tickets []*store.Ticket) {
	for _, t := range tickets {
		if t.Lease.Stamp != "" && t.Memo.Spent <= ticksPerTimeout/4 {
			t.Memo.Spent = 0 // Polling a healthy server through a long load must not use the time up.
		}
	}
	s.following(tickets, func(tickets []*store.Ticket) {
		s.exchange(tickets, int(s.typicalSize.Load()), s.readCommand, s.interpret)
		if s.spec.Tagged {
			s.checkTags(tickets)
		}
	})
}

func (s *shelf) readCommand(t *store.Ticket, r route) *redis.Cmd {
	t.Corrupt, t.Err = false, nil
	if r.seat != nil && s.store.ledger.owes(s.spec.Name, t.Key, r.homeBit) {
		t.State, t.Owed = store.Failed, true
		return nil
	}
	if s.store.opts.Mode == Tracking {
		t.EntryMark.CompareAndSwap(0, store.UnknownMark)
	}
	return redis.NewCmd(context.Background(), "hmget", s.key(t), s.headerField, s.valueField, s.leaseField, s.outcomeField)
}

// checkTags takes a second round trip for the entries that were loaded before the latest tag invalidation.
func (s *shelf) checkTags(tickets []*store.Ticket) {
	var doubtful []*store.Ticket
	for _, t := range tickets {
		if t.State == store.Found && len(t.Entry.Tags) > 0 && t.Memo.EntrySeq != t.Memo.Seq {
			doubtful = append(doubtful, t)
		}
	}
	s.byRoute(doubtful, func(r route, tickets []*store.Ticket) func() {
		cmds := make([]redis.Cmder, len(tickets))
		var keeper route
		if r.seat != nil {
			keeper.seat = cmp.Or(r.keeperSeat, r.seat)
			for i, t := range tickets {
				cmds[i] = s.vouchCommand(t, r.home, t.Memo.EntrySeq)
			}
		}
		p := keeper.send(s, 0, cmds...)
		return func() {
			at, batchErr := s.await(context.Background(), keeper, p, tickets)
			for i, t := range tickets {
				switch {
				case batchErr != nil:
					fail(t, batchErr)
				case redirected(cmds[i].Err()):
					fail(t, errEraMoved)
				case cmds[i].Err() != nil:
					fail(t, cmds[i].Err())
				case cmds[i].(*redis.Cmd).Val() != int64(1) || !strings.HasPrefix(t.Memo.Era, at.era): // The record may have come back from a snapshot.
					t.State, t.Entry = store.Missing, store.Entry{}
					t.EntryMark.Store(0)
				}
			}
		}
	})
}

// vouchCommand checks the tags of the ticket's entry, and makes their records last as long as it does.
func (s *shelf) vouchCommand(t *store.Ticket, home string, seq int64) *redis.Cmd {
	args := append(make([]any, 0, len(t.Entry.Tags)+4), s.store.names().Era(s.spec.Name, home))
	for _, tag := range t.Entry.Tags {
		args = append(args, s.store.names().Tag(s.spec.Name, home, tag))
	}
	life := max(1, t.Entry.KeepUntil.Sub(clock.Now()).Milliseconds())
	return vouchScript.call(len(args), append(args, t.Memo.Era[:min(len(t.Memo.Era), format.EraLength)], seq, life)...)
}

// interpret sets a ticket's state from the fields of its key.
func (s *shelf) interpret(t *store.Ticket, cmd *redis.Cmd, at moment) error {
	reply, err := cmd.Slice()
	if err != nil {
		if !redis.HasErrorPrefix(err, "WRONGTYPE") {
			return err
		}
		t.Corrupt = true
	}
	header, value, lease, outcome := textAt(reply, 0), textAt(reply, 1), textAt(reply, 2), textAt(reply, 3)

	t.Outcome = format.ReadOutcome(outcome, t.Lease.Stamp, at.stored())
	t.Lease, t.Memo.Void = format.ReadLease(lease, at.stored())
	t.State, t.Memo.Header = store.Missing, header
	if header != "" && s.readEntry(t, header, value, at) {
		t.State = store.Found
	} else {
		header = ""
	}
	s.mark(&t.EntryMark, header)
	return nil
}

func textAt(reply []any, i int) (text string) {
	if i < len(reply) {
		text, _ = reply[i].(string)
	}
	return text
}

// mark notes the header or stamp that a flight relies on, for Mode Tracking.
func (s *shelf) mark(m *atomic.Uint64, text string) {
	if s.store.opts.Mode == Tracking {
		m.Store(markOf(text))
	}
}

// voids reports whether an entry is of an earlier era, or predates a tag invalidation while nobody knows which tags it would have.
func (s *shelf) voids(at moment, era string, seq int64, absent bool) bool {
	return at.stored().Voids(era, seq, absent || !s.spec.Tagged)
}

func (s *shelf) readEntry(t *store.Ticket, text, value string, at moment) bool {
	h, ok := format.ParseHeader(text)
	if !ok {
		t.Corrupt = true
		return false
	}
	if s.voids(at, h.Era, h.Seq, h.Form == format.FormAbsent) || h.KeepUntil <= at.millis {
		return false
	}
	t.Memo.EntrySeq = h.Seq
	s.noteSize(len(value))
	var err error
	if t.Entry, err = format.Unpack(h, value, s.spec.MaxValueBytes, at.local); err != nil {
		t.Corrupt = true
	}
	return err == nil
}

func (s *shelf) key(t *store.Ticket) string { return s.store.names().Entry(s.spec.Name, t.Key) }

func (s *shelf) noteSize(n int) {
	if old := s.typicalSize.Load(); int64(n) > old || int64(n) < old/2 {
		s.typicalSize.Store(max(int64(n), old/16*15))
	}
}
