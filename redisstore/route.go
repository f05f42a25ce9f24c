package redisstore

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

const maxRedirections = 3

// route is the way to a ticket's key.
type route struct {
	*seat
	// asking is set if the key's slot is on its way to the seat, and the key is no longer where it was.
	asking bool
}

// send queues the commands in one batch, which also checks the era of s unless that is nil.
func (r route) send(s *shelf, bytes int, cmds ...redis.Cmder) parcel {
	return r.add(s, bytes, func(p *batch) {
		for _, cmd := range cmds {
			r.put(p, cmd)
		}
	})
}

func (r route) add(s *shelf, bytes int, put func(*batch)) parcel {
	switch {
	case r.seat == nil:
		return failedParcel(errNoPrimary)
	case s == nil:
		return r.node.add(nil, bytes, put)
	}
	return r.node.add(&era{s, r.seat}, bytes, put)
}

func (r route) put(p *batch, cmd redis.Cmder) {
	if r.asking {
		p.put(redis.NewCmd(context.Background(), "asking"))
	}
	p.put(cmd)
}

func (s *shelf) routeOf(t *store.Ticket) route {
	if s.store.cluster == nil {
		return route{seat: s.store.only}
	}
	v, slot := s.store.cluster.view.Load(), format.SlotOf(s.key(t).(string))
	if to := v.leaving[slot]; t.Memo.Asked && to != nil {
		return route{to, true}
	}
	return route{seat: v.seats[slot]}
}

// following runs do, and again for the tickets that a cluster has sent elsewhere.
func (s *shelf) following(ctx context.Context, tickets []*store.Ticket, do func([]*store.Ticket)) {
	for _, t := range tickets {
		t.Memo.Asked = false
	}
	do(tickets)
	for tries := 0; s.store.cluster != nil && tries < maxRedirections; tries++ {
		var astray []*store.Ticket
		known := true
		for _, t := range tickets {
			if t.State == store.Failed && wentAstray(t.Err) && t.Memo.Spent < ticksPerTimeout {
				astray, t.Memo.Asked = append(astray, t), replied(t.Err, "ASK")
				known = known && s.routeOf(t).asking
			}
		}
		if tickets = astray; len(astray) == 0 {
			return
		}
		if !known {
			s.relearnSlots(ctx, astray)
		}
		do(astray)
	}
}

// relearnSlots brings the view up to date, in time that the tickets are charged for.
func (s *shelf) relearnSlots(ctx context.Context, tickets []*store.Ticket) {
	const ticks = ticksPerTimeout / 4
	tick, began := s.store.opts.Timeout/ticksPerTimeout, clock.Now()
	ctx, cancel := context.WithTimeout(ctx, ticks*tick)
	defer cancel()
	_ = s.store.cluster.relearn(ctx) // The next try shows whether it helped.
	for _, t := range tickets {
		t.Memo.Spent += min(ticks, int(clock.Now().Sub(began)/tick))
	}
}
