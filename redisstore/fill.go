package redisstore

import (
	"context"
	"errors"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

// This file ends leases: with an entry, or with the reason why there is none.

// maxOutcomeMessage bounds the text of a loader's error that goes through Redis.
const maxOutcomeMessage = 256

func (s *shelf) Settle(ctx context.Context, tickets []*store.Ticket) {
	s.exchange(ctx, tickets, dialogue{s.routeOf, s.askFill, s.takeFill})
}

// askFill returns the fill, or else the release, in which case the ticket's state is final.
func (s *shelf) askFill(t *store.Ticket, r route) request {
	if t.Outcome.Kind != "" {
		t.State = store.Released
		return request{cmd: s.releaseCommand(t, t.Lease.Stamp, t.Outcome)}
	}
	h, data, err := format.Pack(t.Entry, t.Memo, s.spec.MaxValueBytes)
	if err != nil {
		t.State, t.Err = store.Failed, err
		t.EntryMark.Store(0) // Now, or the news of this release would discard the copy.
		t.LeaseMark.Store(0)
		return request{cmd: s.releaseCommand(t, t.Lease.Stamp, store.Outcome{Kind: store.Unshared})}
	}
	s.noteSize(len(data))
	life, header := max(1, h.KeepUntil-h.Loaded), h.String()
	s.mark(&t.EntryMark, header)
	q := request{share: share{script: &s.fills, key: s.key(t), args: [...]any{t.Lease.Stamp, header, data, life}}, bytes: len(data)}
	// Tags get their records along with the fill. Readers check them, so one that is outdated already need not be fenced.
	if len(t.Entry.Tags) > 0 && r.seat != nil && r.keeperSeat == nil {
		q.also, q.bytes = s.vouchCommand(t, r.home, t.Memo.Seq), q.bytes+len(t.Entry.Tags)*bytesPerClaim
	}
	return q
}

func (s *shelf) takeFill(t *store.Ticket, q request, l leg) {
	reply, err := any(nil), l.err
	if l.answered() && !errors.Is(err, errTooSlow) {
		reply, err = q.result()
	}
	switch {
	case t.State != store.Won:
	case err != nil:
		fail(t, err)
		// A full server refuses fills but not releases. Nobody waits for this one: the lease lapses anyway.
		l.followWith(s.releaseCommand(t, t.Lease.Stamp, store.Outcome{Kind: store.Unshared}))
	case l.err != nil || s.voids(l.at, t.Memo.Era, t.Memo.Seq, t.Entry.Absent):
		t.State = store.Rejected // A clear deletes no lease, but what was filled is void.
	case reply == int64(1) && (q.also == nil || q.also.Val() != int64(0)):
		t.State = store.Filled
	default:
		t.State = store.Rejected
	}
	if t.State != store.Filled {
		t.EntryMark.Store(0)
		t.LeaseMark.Store(0)
	}
}

func (s *shelf) Withdraw(t *store.Ticket) {
	t.State = store.Released
	s.routeOf(t).send(nil, 0, s.releaseCommand(t, t.Lease.Stamp, store.Outcome{Kind: store.Withdrawn}))
}

func (s *shelf) releaseCommand(t *store.Ticket, stampOrToken string, o store.Outcome) *redis.Cmd {
	message := o.Message[:min(len(o.Message), maxOutcomeMessage)]
	outcome := t.Memo.Era + " " + strconv.FormatInt(t.Memo.Seq, 10) + " " + string(o.Kind) + " " + message
	outdates := o.Kind == store.NotFound || o.Kind == store.Unshared
	return releaseScript.call(1, s.key(t), s.schema, s.store.channel, s.wakeup, stampOrToken, outcome, format.LeaseMillis, outdates)
}
