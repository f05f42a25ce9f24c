package redisstore

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

const (
	renewEvery = 500 * time.Millisecond
	// bytesPerClaim weighs the work of one key of a claim, or of one tag, for the size and timeout of its batch.
	bytesPerClaim = 1000
	// maxOutcomeMessage bounds the text of a loader's error that goes through Redis.
	maxOutcomeMessage = 256
)

func (s *shelf) Claim(tickets []*store.Ticket) {
	s.byRoute(tickets, func(r route, tickets []*store.Ticket) func() {
		// A script can have the keys of only one slot, or of one server behind a proxy.
		size, token := len(tickets), s.store.newToken()
		if s.store.cluster != nil || s.store.opts.Mode == TTLOnly {
			size = 1
		}
		var cmds []redis.Cmder
		for chunk := range slices.Chunk(tickets, size) {
			cmds = append(cmds, s.claimCommand(chunk, token))
		}
		p := r.send(s, len(tickets)*bytesPerClaim, cmds...)
		return func() {
			at, batchErr := s.await(context.Background(), r, p, tickets)
			for i, t := range tickets {
				var replies []any
				err := batchErr
				if err == nil {
					replies, err = cmds[i/size].(*redis.Cmd).Slice()
				}
				if err != nil {
					s.withdraw(t, r, p, token, err)
				} else {
					at.stamp(t)
					s.noteClaim(t, textAt(replies, i%size))
				}
			}
		}
	})
}

func (s *shelf) claimCommand(tickets []*store.Ticket, token string) *redis.Cmd {
	args := make([]any, 0, 4*len(tickets)+3)
	for _, t := range tickets {
		args = append(args, s.key(t))
	}
	args = append(args, s.schema, token, format.LeaseMillis)
	for _, t := range tickets {
		args = append(args, t.Memo.Era, t.Memo.Header, t.Memo.Void)
	}
	return claimScript.call(len(tickets), args...)
}

func (s *shelf) noteClaim(t *store.Ticket, reply string) {
	switch result, stamp, _ := strings.Cut(reply, " "); result {
	case "won":
		t.State, t.Lease = store.Won, store.Lease{Stamp: stamp}
		s.mark(&t.LeaseMark, stamp)
	case "held":
		t.State, t.Lease = store.Held, store.Lease{Stamp: stamp, Watched: true}
	default:
		t.State = store.Changed
	}
}

func (s *shelf) Withdraw(t *store.Ticket) {
	t.State = store.Released
	s.routeOf(t).send(nil, 0, s.releaseCommand(t, store.Outcome{Kind: store.Withdrawn}))
}

// withdraw follows a claim that failed. The lease may have been granted all the same, or be yet to be. The token begins its stamp.
func (s *shelf) withdraw(t *store.Ticket, r route, claim parcel, token string, err error) {
	t.Lease.Stamp = token
	release := s.releaseCommand(t, store.Outcome{Kind: store.Withdrawn})
	t.Lease.Stamp = ""
	claim.then(func() { r.send(nil, 0, release) })
	if t.State = store.Changed; !wentAstray(err) {
		fail(t, err)
	}
}

func (s *shelf) Watch(tickets []*store.Ticket) {
	s.exchange(tickets, 0, func(t *store.Ticket, _ route) *redis.Cmd {
		return watchScript.call(1, s.key(t), s.schema, t.Lease.Stamp)
	}, func(t *store.Ticket, cmd *redis.Cmd, _ moment) error {
		if t.State = store.Changed; cmd.Val() == int64(1) {
			t.State = store.Held
		}
		return cmd.Err()
	})
	for _, t := range tickets {
		if t.State == store.Failed && wentAstray(t.Err) {
			t.State = store.Changed
		}
	}
}

func (s *shelf) Renew(tickets []*store.Ticket) (stop func()) {
	var mu sync.Mutex // guards timer, and the tickets until stop returns
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(renewEvery, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer == nil {
			return
		}
		s.byRoute(tickets, func(r route, tickets []*store.Ticket) func() {
			cmds := make([]redis.Cmder, len(tickets))
			for i, t := range tickets {
				cmds[i] = renewScript.call(1, s.key(t), s.schema, t.Lease.Stamp, format.LeaseMillis)
			}
			r.send(s, 0, cmds...)
			return func() {} // The reply changes nothing: the fill finds out whether the lease stood.
		})
		timer.Reset(renewEvery)
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

func (s *shelf) Settle(tickets []*store.Ticket) { s.byRoute(tickets, s.settle) }

func (s *shelf) settle(r route, tickets []*store.Ticket) (end func()) {
	cmds := make([]redis.Cmder, len(tickets))
	bytes := 0
	for i, t := range tickets {
		var size int
		cmds[i], size = s.settleCommand(t)
		bytes += size
	}
	// Tags get their records along with the fill. Readers check them, so one that is outdated already need not be fenced.
	vouches := make([]*redis.Cmd, len(tickets))
	for i, t := range tickets {
		if t.State == store.Won && len(t.Entry.Tags) > 0 && r.seat != nil && r.keeperSeat == nil {
			vouches[i] = s.vouchCommand(t, r.home, t.Memo.Seq)
			cmds, bytes = append(cmds, vouches[i]), bytes+len(t.Entry.Tags)*bytesPerClaim
		}
	}
	p := r.send(s, bytes, cmds...)
	return func() {
		at, eraErr := s.await(context.Background(), r, p, tickets)
		for i, t := range tickets {
			cmd, err := cmds[i].(*redis.Cmd), eraErr
			if p.answered() && !errors.Is(err, errTooSlow) {
				err = cmd.Err()
			}
			switch {
			case t.State != store.Won:
			case err != nil:
				fail(t, err)
				// A full server refuses fills but not releases. Nobody waits for this one: the lease lapses anyway.
				release := s.releaseCommand(t, store.Outcome{Kind: store.Unshared})
				p.then(func() { r.send(nil, 0, release) })
			case eraErr != nil || s.voids(at, t.Memo.Era, t.Memo.Seq, t.Entry.Absent):
				t.State = store.Rejected // A clear deletes no lease, but what was filled is void.
			case cmd.Val() == int64(1) && (vouches[i] == nil || vouches[i].Val() != int64(0)):
				t.State = store.Filled
			default:
				t.State = store.Rejected
			}
			if t.State != store.Filled {
				t.EntryMark.Store(0)
				t.LeaseMark.Store(0)
			}
		}
	}
}

// settleCommand returns the fill and its size, or else the release, in which case the ticket's state is final.
func (s *shelf) settleCommand(t *store.Ticket) (*redis.Cmd, int) {
	if t.Outcome.Kind != "" {
		t.State = store.Released
		return s.releaseCommand(t, t.Outcome), 0
	}
	h, data, err := format.Pack(t.Entry, t.Memo, s.spec.MaxValueBytes)
	if err != nil {
		t.State, t.Err = store.Failed, err
		t.EntryMark.Store(0) // Now, or the news of this release would discard the copy.
		t.LeaseMark.Store(0)
		return s.releaseCommand(t, store.Outcome{Kind: store.Unshared}), 0
	}
	s.noteSize(len(data))
	life, header := max(1, h.KeepUntil-h.Loaded), h.String()
	s.mark(&t.EntryMark, header)
	return fillScript.call(1, s.key(t), s.schema, t.Lease.Stamp, s.store.channel, s.wakeup(t), header, data, life), len(data)
}

func (s *shelf) releaseCommand(t *store.Ticket, o store.Outcome) *redis.Cmd {
	outcome := t.Memo.Era + " " + strconv.FormatInt(t.Memo.Seq, 10) + " " + string(o.Kind) + " " + o.Message[:min(len(o.Message), maxOutcomeMessage)]
	outdates := o.Kind == store.NotFound || o.Kind == store.Unshared
	return releaseScript.call(1, s.key(t), s.schema, t.Lease.Stamp, s.store.channel, s.wakeup(t), outcome, format.LeaseMillis, outdates)
}

func (s *shelf) wakeup(t *store.Ticket) string {
	return format.Message{Verb: format.VerbWake, Origin: s.store.id, Cache: s.spec.Name, Body: t.Key}.String()
}

func (s *shelf) Replace(ctx context.Context, t *store.Ticket) error {
	inv := invalidation{s.spec.Name, format.VerbDrop, []string{t.Key}}
	defer s.tellSuccessor(inv)
	return s.store.ledger.attempt(ctx, inv, false, func() shortfall {
		s.following([]*store.Ticket{t}, func([]*store.Ticket) {
			if err := s.replace(ctx, t); err != nil {
				fail(t, err)
			}
		})
		if t.Memo.Spent = 0; t.State == store.Failed { // The fill has a timeout of its own.
			return missedAll(t.Err)
		}
		return shortfall{}
	})
}

func (s *shelf) replace(ctx context.Context, t *store.Ticket) error {
	m, r := format.Message{Verb: format.VerbDrop, Origin: s.store.id, Cache: s.spec.Name, Body: t.Key}.String(), s.routeOf(t)
	cmd := replaceScript.call(1, s.key(t), s.schema, s.store.newToken(), format.SetEra, format.LeaseMillis, s.store.channel, m)
	at, err := s.await(ctx, r, r.send(s, 0, cmd), []*store.Ticket{t})
	if err != nil {
		return err
	}
	at.stamp(t)
	t.State, t.Err = store.Won, nil
	t.Lease.Stamp, err = cmd.Text()
	s.mark(&t.LeaseMark, t.Lease.Stamp)
	return err
}
