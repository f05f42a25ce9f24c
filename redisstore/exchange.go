package redisstore

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/store"
)

// This file takes tickets through one round trip, on as many nodes as they need.

// request is what one ticket asks of Redis: a command, a share in a joint run, or both. Its zero value asks nothing.
type request struct {
	cmd *redis.Cmd
	share
	// also is sent with it, if it is not nil.
	also  *redis.Cmd
	bytes int

	ticket *store.Ticket
	leg    int
}

// leg is the part of an exchange that takes one route.
type leg struct {
	route
	parcel
	bytes int
	spent int // the most ticks of the timeout that any of its tickets has used
	// at is valid if err is nil. err is that of the batch, or of the era's check.
	at  moment
	err error
}

// result returns the command's reply, or else the share's. Its leg's batch must have been answered.
func (q *request) result() (any, error) {
	if q.cmd == nil {
		return q.share.result()
	}
	return q.cmd.Result()
}

// reply is result for a request that is no use without its era.
func (q *request) reply(l *leg) (any, error) {
	if l.err != nil {
		return nil, l.err
	}
	return q.result()
}

// dialogue describes an exchange. Its functions take values, so that nothing that they are given moves to the heap.
type dialogue struct {
	route  func(*store.Ticket) route
	ask    func(*store.Ticket, route) request
	answer func(*store.Ticket, request, leg) // nil if nobody waits
}

// exchange sends every ticket's request, and then takes the replies, for as long as the tickets have left.
func (s *shelf) exchange(ctx context.Context, tickets []*store.Ticket, d dialogue) {
	requests, legs := slices.Grow(make([]request, 0, 1), len(tickets)), make([]leg, 0, 1)
	for _, t := range tickets {
		r := d.route(t)
		q := d.ask(t, r)
		if q.cmd == nil && q.script == nil {
			continue
		}
		for q.leg < len(legs) && legs[q.leg].route != r {
			q.leg++
		}
		if q.leg == len(legs) {
			legs = append(legs, leg{route: r})
		}
		l := &legs[q.leg]
		q.ticket, l.bytes, l.spent = t, l.bytes+q.bytes, max(l.spent, t.Memo.Spent)
		requests = append(requests, q)
	}

	for i := range legs {
		l := &legs[i]
		l.parcel = l.add(s, l.bytes, func(p *batch) {
			for j := range requests {
				if q := &requests[j]; q.leg == i {
					q.addTo(p, l.route, s.store.joinsKeys())
				}
			}
		})
	}
	if d.answer == nil {
		return
	}
	for i := range legs {
		l := &legs[i]
		l.at, l.err = s.await(ctx, l.route, l.parcel, &l.spent)
	}
	for i := range requests {
		q := &requests[i]
		q.ticket.Memo.Spent = legs[q.leg].spent
		d.answer(q.ticket, *q, legs[q.leg])
	}
}

func (q *request) addTo(p *batch, r route, join bool) {
	if q.cmd != nil {
		r.put(p, q.cmd)
	}
	switch {
	case q.script == nil:
	case join:
		q.join(p.jointOf(q.script, q.bytes), q.key, q.args[:]...)
		p.size++
	default:
		q.join(&joint{script: q.script}, q.key, q.args[:]...)
		r.put(p, q.run.command())
	}
	if q.also != nil {
		r.put(p, q.also)
	}
}

// joinsKeys is false where a script can have the keys of only one slot, or of one server behind a proxy.
func (s *Store) joinsKeys() bool { return s.cluster == nil && s.opts.Mode != TTLOnly }

func fail(t *store.Ticket, err error) {
	t.State, t.Err = store.Failed, err
	t.Refused = replied(err) && !wentAstray(err)
}

// followWith sends cmd once the leg's batch has ended, so that it cannot overtake that. Nobody waits for it.
func (l leg) followWith(cmd *redis.Cmd) {
	r, done := l.route, l.done
	go func() {
		<-done
		r.send(nil, 0, cmd)
	}()
}
