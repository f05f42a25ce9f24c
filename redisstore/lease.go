package redisstore

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

// This file takes leases, keeps them and waits for them. fill.go ends them.

const (
	renewEvery = 500 * time.Millisecond
	// bytesPerClaim weighs the work of one key of a claim, or of one tag, for the size and timeout of its batch.
	bytesPerClaim = 1000
)

func (s *shelf) Claim(ctx context.Context, tickets []*store.Ticket) {
	token := s.store.newToken()
	s.exchange(ctx, tickets, dialogue{s.routeOf, func(t *store.Ticket, _ route) request {
		return request{share: s.claim(t, token, t.Memo.Era), bytes: bytesPerClaim}
	}, func(t *store.Ticket, q request, l leg) {
		state, stamp, err := s.claimed(t, &q, &l)
		if err != nil {
			t.Lease.Stamp = ""
			failUnlessAstray(t, err)
			return
		}
		l.at.stamp(t)
		if t.State = state; state != store.Changed {
			t.Lease = store.Lease{Stamp: stamp, Watched: state == store.Held}
		}
		if state == store.Won {
			s.mark(&t.LeaseMark, stamp)
		}
	}})
}

func (s *shelf) claim(t *store.Ticket, token, era string) share {
	return share{script: &s.claims, key: s.key(t), args: [...]any{token, era, t.Memo.Header, t.Memo.Void}}
}

func (s *share) claimToken() string { return s.args[0].(string) }

func (s *share) claimEra() string { return s.args[1].(string) }

// claimed returns Won or Held with the lease's stamp, or else Changed.
func (s *shelf) claimed(t *store.Ticket, q *request, l *leg) (state store.State, stamp string, err error) {
	var reply any
	if err = l.err; err == nil {
		reply, err = q.share.result()
	}
	if err != nil {
		// The lease may have been granted all the same, or be yet to be. The token begins its stamp.
		l.followWith(s.releaseCommand(t, q.claimToken(), store.Outcome{Kind: store.Withdrawn}))
	}
	text, _ := reply.(string)
	switch result, stamp, _ := strings.Cut(text, " "); result {
	case "won":
		return store.Won, stamp, nil
	case "held":
		return store.Held, stamp, nil
	}
	return store.Changed, "", err
}

// takeEagerClaim follows takeEntry, for a claim that was sent with the read.
// It ignores an error, which the ordinary claim that comes next will meet too.
func (s *shelf) takeEagerClaim(t *store.Ticket, q *request, l *leg) {
	switch state, stamp, _ := s.claimed(t, q, l); {
	case state == store.Won && q.claimEra() == l.at.Era:
		l.at.stamp(t)
		t.State, t.Err, t.Entry, t.Lease = store.Won, nil, store.Entry{}, store.Lease{Stamp: stamp}
	case state == store.Won: // It is of an era that has ended, so anyone may override it.
		t.Lease, t.Memo.Void = store.Lease{}, stamp
	case state == store.Held && stamp == t.Lease.Stamp:
		t.Lease.Watched = true
	}
}

// failUnlessAstray leaves a key that has moved to be read again, which finds the way.
func failUnlessAstray(t *store.Ticket, err error) {
	if t.State = store.Changed; !wentAstray(err) {
		fail(t, err)
	}
}

func (s *shelf) Watch(ctx context.Context, tickets []*store.Ticket) {
	s.exchange(ctx, tickets, dialogue{s.routeOf, func(t *store.Ticket, _ route) request {
		return request{cmd: watchScript.call(1, s.key(t), s.schema, t.Lease.Stamp, s.store.id)}
	}, func(t *store.Ticket, q request, l leg) {
		switch reply, err := q.reply(&l); {
		case err != nil:
			failUnlessAstray(t, err)
		case reply == int64(1):
			t.State = store.Held
		default:
			t.State = store.Changed
		}
	}})
}

func (s *shelf) Renew(tickets []*store.Ticket) (stop func()) {
	var r struct {
		mu    sync.Mutex // guards timer, and the tickets until stop returns
		timer *time.Timer
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer = time.AfterFunc(renewEvery, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.timer == nil {
			return
		}
		// The reply would change nothing: the fill finds out whether the lease stood.
		s.exchange(context.Background(), tickets, dialogue{route: s.routeOf, ask: func(t *store.Ticket, _ route) request {
			return request{cmd: renewScript.call(1, s.key(t), s.schema, t.Lease.Stamp, format.LeaseMillis)}
		}})
		r.timer.Reset(renewEvery)
	})
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.timer.Stop()
		r.timer = nil
	}
}

func (s *shelf) Replace(ctx context.Context, t *store.Ticket) error {
	inv := invalidation{s.spec.Name, format.VerbDrop, []string{t.Key}}
	defer s.tellSuccessor(inv)
	return s.store.ledger.attempt(ctx, inv, false, func() shortfall {
		s.following(ctx, []*store.Ticket{t}, func(tickets []*store.Ticket) {
			s.exchange(ctx, tickets, dialogue{s.routeOf, s.askReplace, s.takeReplace})
		})
		if t.Memo.Spent = 0; t.State == store.Failed { // The fill has a timeout of its own.
			return missedAll(t.Err)
		}
		return shortfall{}
	})
}

func (s *shelf) askReplace(t *store.Ticket, _ route) request {
	m := format.Message{Verb: format.VerbDrop, Origin: s.store.origin, Cache: s.spec.Name, Body: t.Key}.String()
	return request{cmd: replaceScript.call(1, s.key(t), s.schema, s.store.newToken(), format.SetEra, format.LeaseMillis, s.store.channel, m)}
}

func (s *shelf) takeReplace(t *store.Ticket, q request, l leg) {
	reply, err := q.reply(&l)
	if err != nil {
		fail(t, err)
		return
	}
	l.at.stamp(t)
	t.State, t.Err = store.Won, nil
	t.Lease.Stamp, _ = reply.(string)
	s.mark(&t.LeaseMark, t.Lease.Stamp)
}
