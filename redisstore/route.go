package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

const maxRedirections = 3

var errEraMoved = errors.New("the slot with the cache's era has moved")

// route is the way to a ticket's key.
type route struct {
	*seat
	// asking is set if the key's slot is on its way to the seat, and the key is no longer where it was.
	asking bool
}

func (r route) send(s *shelf, bytes int, cmds ...redis.Cmder) parcel {
	if r.seat == nil {
		return failedParcel(errNoPrimary)
	}
	if r.asking {
		plain := cmds
		cmds = make([]redis.Cmder, 0, 2*len(plain))
		for _, cmd := range plain {
			cmds = append(cmds, redis.NewCmd(context.Background(), "asking"), cmd)
		}
	}
	if s == nil {
		return r.node.send(nil, bytes, cmds...)
	}
	return r.node.send(&era{s, r.seat}, bytes, cmds...)
}

func (s *shelf) routeOf(t *store.Ticket) route {
	if s.store.cluster == nil {
		return route{seat: s.store.only}
	}
	v, slot := s.store.cluster.view.Load(), format.SlotOf(s.key(t))
	if to := v.leaving[slot]; t.Memo.Asked && to != nil {
		return route{to, true}
	}
	return route{seat: v.seats[slot]}
}

// byRoute has begin send the commands of each route's tickets, and then runs what it returned, to take the replies.
func (s *shelf) byRoute(tickets []*store.Ticket, begin func(route, []*store.Ticket) (end func())) {
	if len(tickets) == 0 {
		return
	}
	if s.store.cluster == nil || len(tickets) == 1 {
		begin(s.routeOf(tickets[0]), tickets)()
		return
	}
	groups := map[route][]*store.Ticket{}
	for _, t := range tickets {
		r := s.routeOf(t)
		groups[r] = append(groups[r], t)
	}
	for r, group := range groups {
		defer begin(r, group)()
	}
}

// following runs do, and again for the tickets that a cluster has sent elsewhere.
func (s *shelf) following(tickets []*store.Ticket, do func([]*store.Ticket)) {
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
			s.relearnSlots(astray)
		}
		do(astray)
	}
}

func wentAstray(err error) bool { return redirected(err) || errors.Is(err, errEraMoved) }

// relearnSlots brings the view up to date, in time that the tickets are charged for.
func (s *shelf) relearnSlots(tickets []*store.Ticket) {
	const ticks = ticksPerTimeout / 4
	tick, began := s.store.opts.Timeout/ticksPerTimeout, clock.Now()
	ctx, cancel := context.WithTimeout(s.store.ctx, ticks*tick)
	defer cancel()
	_ = s.store.cluster.relearn(ctx) // The next try shows whether it helped.
	for _, t := range tickets {
		t.Memo.Spent += min(ticks, int(clock.Now().Sub(began)/tick))
	}
}

// exchange sends the command that ask gives for each ticket, unless it is nil, and passes each reply to answer.
func (s *shelf) exchange(tickets []*store.Ticket, bytesEach int,
	ask func(*store.Ticket, route) *redis.Cmd, answer func(*store.Ticket, *redis.Cmd, moment) error,
) {
	s.byRoute(tickets, func(r route, tickets []*store.Ticket) func() {
		cmds := make([]redis.Cmder, 0, len(tickets))
		asked := make([]*store.Ticket, 0, len(tickets))
		for _, t := range tickets {
			if cmd := ask(t, r); cmd != nil {
				cmds, asked = append(cmds, cmd), append(asked, t)
			}
		}
		if len(cmds) == 0 {
			return func() {}
		}
		p := r.send(s, len(cmds)*bytesEach, cmds...)
		return func() {
			at, batchErr := s.await(context.Background(), r, p, asked)
			for i, t := range asked {
				err := batchErr
				if err == nil {
					at.stamp(t)
					err = answer(t, cmds[i].(*redis.Cmd), at)
				}
				if err != nil {
					fail(t, err)
				}
			}
		}
	})
}

func fail(t *store.Ticket, err error) {
	t.State, t.Err = store.Failed, err
	t.Refused = replied(err) && !wentAstray(err)
}

// moment is Redis's time, the cache's era and the number of its latest tag invalidation, read at some point between sent and received.
type moment struct {
	millis, seq    int64
	era            string
	sent, received clock.Time
}

func (m moment) stored() format.Moment {
	return format.Moment{Millis: m.millis, Era: m.era, Seq: m.seq}
}

// local converts a time on Redis's clock to ours, erring early.
func (m moment) local(millis int64) clock.Time {
	return m.sent.Add(time.Duration(millis-m.millis-1) * time.Millisecond)
}

// stamp notes the moment on the ticket, for the entry that it may go on to fill.
func (m moment) stamp(t *store.Ticket) { t.Memo.Era, t.Memo.Seq, t.Memo.Skew = m.era, m.seq, m.skew() }

// skew is Redis's clock less ours, erring low.
func (m moment) skew() time.Duration {
	return time.Duration(m.millis)*time.Millisecond - time.Duration(m.received)
}

func (e era) command() *redis.Cmd {
	s, at := e.shelf, e.seat
	if s == nil {
		return roleScript.call(1, at.node.link.channel) // Some hosts run no script without a key.
	} else if at.keeperSeat != nil {
		return eraScript.call(0, 0, "", at.epoch)
	}
	return eraScript.call(1, s.store.names().Era(s.spec.Name, at.home), s.eraLife, s.store.newToken(), at.epoch)
}

// await waits for a parcel that checks the shelf's era, for as long as the tickets have left.
func (s *shelf) await(ctx context.Context, r route, p parcel, tickets []*store.Ticket) (moment, error) {
	spent := 0
	for _, t := range tickets {
		spent = max(spent, t.Memo.Spent)
	}
	m, err := s.awaitEra(ctx, r.seat, p, &spent)
	if err == nil && r.keeperSeat != nil {
		var kept moment
		kept, err = s.awaitEra(ctx, r.keeperSeat, route{seat: r.keeperSeat}.send(s, 0), &spent)
		m.era, m.seq = kept.era+m.era, kept.seq
	}
	if err == nil && r.asking {
		m.era += format.ImportingMark // An entry that comes back to this node with its slot may have missed an invalidation while away.
	}
	for _, t := range tickets {
		t.Memo.Spent = spent
	}
	return m, err
}

func (s *shelf) awaitEra(ctx context.Context, at *seat, p parcel, spent *int) (moment, error) {
	if err := p.waitWithin(ctx, spent); err != nil {
		return moment{}, err
	}
	reply, err := p.eraOf(era{s, at}).Text()
	if redirected(err) {
		return moment{}, errEraMoved
	} else if err != nil {
		return moment{}, err
	}
	var millis, seq string
	m := moment{sent: p.sent, received: p.received}
	format.CutFields(reply, &millis, &m.era, &seq)
	if m.millis, err = strconv.ParseInt(millis, 10, 64); err == nil {
		m.seq, err = strconv.ParseInt(seq, 10, 64)
	}
	if err != nil {
		return moment{}, fmt.Errorf("unexpected reply from Redis: %w", err)
	}
	return m, nil
}
