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

// Each batch ends by asking for the era of the caches that it served, which says whether its replies still count.

var errEraMoved = errors.New("the slot with the cache's era has moved")

// era names an era's record. With no shelf there is none, and only the server's role is checked.
type era struct {
	shelf *shelf
	seat  *seat
}

// eraCheck is a batch's one question about a cache.
type eraCheck struct {
	era
	place
	// These are the reply, which is parsed once for all who wait.
	format.Moment
	err error
}

// appendEraChecks appends the commands that answer the batch's checks. Where it can, one run serves them all.
func (p *batch) appendEraChecks(cmds []redis.Cmder) []redis.Cmder {
	var run *joint
	for i := range p.eras {
		c := &p.eras[i]
		s, at := c.shelf, c.seat
		switch {
		case s == nil:
			c.run = &joint{cmd: roleScript.call(1, at.node.link.channel)} // Some hosts run no script without a key.
			cmds = append(cmds, c.run.cmd)
			continue
		case run == nil:
			run = &joint{script: &jointScript{eraScript, []any{s.store.newToken(), at.epoch}}}
		}
		if c.run = run; at.keeperSeat == nil {
			c.join(run, s.store.names().Era(s.spec.Name, at.home), s.eraLife)
		}
		if !s.store.joinsKeys() {
			cmds, run = append(cmds, run.command()), nil
		}
	}
	if run != nil {
		cmds = append(cmds, run.command())
	}
	return cmds
}

func (c *eraCheck) parse() {
	result, err := c.result()
	if c.err = err; redirected(err) {
		c.err = errEraMoved
	}
	if c.err != nil || c.shelf == nil {
		return
	}
	reply, _ := result.(string)
	var text [3]string
	var n [3]int64
	format.CutFields(reply, &text[0], &text[1], &c.Era, &text[2])
	for i := range n {
		if n[i], c.err = strconv.ParseInt(text[i], 10, 64); c.err != nil {
			c.err = fmt.Errorf("unexpected reply from Redis: %w", c.err)
			return
		}
	}
	c.Millis, c.Seq = n[0]*1000+n[1]/1000, n[2]
	if known := c.shelf.era.Load(); c.shelf.TakesEager() && (known == nil || *known != c.Era) {
		c.shelf.era.Store(new(c.Era))
	}
}

func (p *batch) eraOf(e era) *eraCheck {
	for i := range p.eras {
		if p.eras[i].era == e {
			return &p.eras[i]
		}
	}
	return nil
}

// moment is Redis's time, the cache's era and the number of its latest tag invalidation,
// read at some point between sent and received.
type moment struct {
	format.Moment
	sent, received clock.Time
}

// local converts a time on Redis's clock to ours, erring early.
func (m moment) local(millis int64) clock.Time {
	return m.sent.Add(time.Duration(millis-m.Millis-1) * time.Millisecond)
}

// stamp notes the moment on the ticket, for the entry that it may go on to fill. The skew errs low.
func (m moment) stamp(t *store.Ticket) {
	t.Memo.Era, t.Memo.Seq = m.Era, m.Seq
	t.Memo.Skew = time.Duration(m.Millis)*time.Millisecond - time.Duration(m.received)
}

// await waits for a parcel that checks the shelf's era, and adds to spent.
func (s *shelf) await(ctx context.Context, r route, p parcel, spent *int) (moment, error) {
	m, err := s.awaitEra(ctx, r.seat, p, spent)
	if err == nil && r.keeperSeat != nil {
		var kept moment
		kept, err = s.awaitEra(ctx, r.keeperSeat, route{seat: r.keeperSeat}.send(s, 0), spent)
		m.Era, m.Seq = kept.Era+m.Era, kept.Seq
	}
	if err == nil && r.asking {
		// An entry that comes back to this node with its slot may have missed an invalidation while away.
		m.Era += format.ImportingMark
	}
	return m, err
}

func (s *shelf) awaitEra(ctx context.Context, at *seat, p parcel, spent *int) (moment, error) {
	if err := p.waitWithin(ctx, spent); err != nil {
		return moment{}, err
	}
	check := p.eraOf(era{s, at})
	return moment{check.Moment, p.sent, p.received}, check.err
}
