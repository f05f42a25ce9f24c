package redisstore

import (
	"cmp"
	"context"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

// TakesEager is false where each claim would be a script of its own, or where the lease would look like another's write.
func (s *shelf) TakesEager() bool { return s.store.cluster == nil && s.store.opts.Mode == PubSub }

func (s *shelf) Read(ctx context.Context, tickets []*store.Ticket) {
	for _, t := range tickets {
		if t.Lease.Stamp != "" && t.Memo.Spent <= ticksPerTimeout/4 {
			t.Memo.Spent = 0 // Polling a healthy server through a long load must not use the time up.
		}
	}
	s.following(ctx, tickets, func(tickets []*store.Ticket) {
		s.exchange(ctx, tickets, dialogue{s.routeOf, s.askEntry, s.takeEntry})
		if s.spec.Tagged {
			s.exchange(ctx, tickets, dialogue{s.keeperOf, s.askTags, s.takeTags})
		}
	})
}

func (s *shelf) askEntry(t *store.Ticket, r route) request {
	t.Corrupt, t.Err = false, nil
	if t.Owed = r.seat != nil && s.store.ledger.owes(s.spec.Name, t.Key, r.homeBit); t.Owed {
		t.State = store.Failed
		return request{}
	}
	if s.store.opts.Mode == Tracking {
		t.EntryMark.CompareAndSwap(0, store.UnknownMark)
	}
	args := []any{"hmget", s.key(t), s.headerField, s.valueField, s.leaseField, s.outcomeField}
	if t.Lease.Stamp == "" {
		args = args[:len(args)-1] // An outcome is only for those who have waited.
	}
	q := request{cmd: redis.NewCmd(context.Background(), args...), bytes: int(s.typicalSize.Load())}
	if era := s.era.Load(); t.Eager && era != nil {
		q.share = s.claim(t, s.store.newToken(), *era)
	}
	t.Eager = false
	return q
}

// takeEntry sets a ticket's state from the fields of its key.
func (s *shelf) takeEntry(t *store.Ticket, q request, l leg) {
	if q.run != nil {
		defer s.takeEagerClaim(t, &q, &l)
	}
	reply, err := q.reply(&l)
	if t.Corrupt = replied(err, "WRONGTYPE"); err != nil && !t.Corrupt {
		fail(t, err)
		return
	}
	l.at.stamp(t)
	fields, _ := reply.([]any)
	header, value, lease, outcome := textAt(fields, 0), textAt(fields, 1), textAt(fields, 2), textAt(fields, 3)

	t.Outcome = format.ReadOutcome(outcome, t.Lease.Stamp, l.at.Moment)
	t.Lease, t.Memo.Void = format.ReadLease(lease, s.store.id, l.at.Moment)
	t.State, t.Memo.Header = store.Missing, header
	if header != "" && s.readEntry(t, header, value, l.at) {
		t.State = store.Found
	} else {
		header = ""
	}
	s.mark(&t.EntryMark, header)
}

func textAt(reply []any, i int) (text string) {
	if i < len(reply) {
		text, _ = reply[i].(string)
	}
	return text
}

func (s *shelf) readEntry(t *store.Ticket, text, value string, at moment) bool {
	h, ok := format.ParseHeader(text)
	if !ok {
		t.Corrupt = true
		return false
	}
	if s.voids(at, h.Era, h.Seq, h.Form == format.FormAbsent) || h.KeepUntil <= at.Millis {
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

// voids reports whether an entry is of an earlier era, or predates a tag invalidation while nobody knows which tags it would have.
func (s *shelf) voids(at moment, era string, seq int64, absent bool) bool {
	return at.Voids(era, seq, absent || !s.spec.Tagged)
}

// keeperOf returns the way to the records of a ticket's tags.
func (s *shelf) keeperOf(t *store.Ticket) route {
	if r := s.routeOf(t); r.seat != nil {
		return route{seat: cmp.Or(r.keeperSeat, r.seat)}
	}
	return route{}
}

// askTags takes a second round trip for an entry that was loaded before the latest tag invalidation.
func (s *shelf) askTags(t *store.Ticket, keeper route) request {
	switch {
	case t.State != store.Found || len(t.Entry.Tags) == 0 || t.Memo.EntrySeq == t.Memo.Seq:
		return request{}
	case keeper.seat == nil:
		fail(t, errNoPrimary)
		return request{}
	}
	return request{cmd: s.vouchCommand(t, keeper.home, t.Memo.EntrySeq)}
}

func (s *shelf) takeTags(t *store.Ticket, q request, l leg) {
	switch reply, err := q.reply(&l); {
	case redirected(err):
		fail(t, errEraMoved)
	case err != nil:
		fail(t, err)
	case reply != int64(1) || !strings.HasPrefix(t.Memo.Era, l.at.Era): // The record may have come back from a snapshot.
		t.State, t.Entry = store.Missing, store.Entry{}
		t.EntryMark.Store(0)
	}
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
