package redisstore

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/store"
)

const (
	// leaseMillis is how long a dead holder blocks a key.
	leaseMillis = 2000
	renewEvery  = 500 * time.Millisecond
	// bytesPerClaim weighs the work of one key of a claim, or of one tag, for the size and timeout of its batch.
	bytesPerClaim = 1000
	// setEra stands for the era in a Set's lease, which is taken without reading first.
	setEra = "set"
	// maxOutcomeMessage bounds the text of a loader's error that goes through Redis.
	maxOutcomeMessage = 256
)

func (s *shelf) Claim(tickets []*store.Ticket) {
	if len(tickets) == 0 {
		return
	}
	token := s.store.newToken()
	args := make([]any, 0, 4*len(tickets)+3)
	for _, t := range tickets {
		args = append(args, s.key(t))
	}
	args = append(args, s.schema, token, leaseMillis)
	for _, t := range tickets {
		args = append(args, t.Memo.Era, t.Memo.Header, t.Memo.Void)
	}
	cmd := claimScript.call(len(tickets), args...)

	var replies []string
	at, err := s.await(context.Background(), s.store.batcher.send(s, len(tickets)*bytesPerClaim, cmd))
	if err == nil {
		replies, err = cmd.StringSlice()
	}
	for i, t := range tickets {
		if i >= len(replies) {
			// The lease may have been granted all the same. The token begins its stamp.
			t.State, t.Err, t.Lease.Stamp = store.Failed, err, token
			s.store.batcher.send(nil, 0, s.releaseCommand(t, store.Outcome{Kind: store.Withdrawn}))
			continue
		}
		at.stamp(t)
		switch result, stamp, _ := strings.Cut(replies[i], " "); result {
		case "won":
			t.State, t.Lease = store.Won, store.Lease{Stamp: stamp}
		case "held":
			t.State, t.Lease = store.Held, store.Lease{Stamp: stamp, Watched: true}
		default:
			t.State = store.Changed
		}
	}
}

func (s *shelf) Watch(tickets []*store.Ticket) {
	s.exchange(tickets, 0, func(t *store.Ticket) *redis.Cmd {
		return watchScript.call(1, s.key(t), s.schema, t.Lease.Stamp)
	}, func(t *store.Ticket, cmd *redis.Cmd, _ moment) error {
		if t.State = store.Changed; cmd.Val() == int64(1) {
			t.State = store.Held
		}
		return cmd.Err()
	})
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
		cmds := make([]redis.Cmder, len(tickets))
		for i, t := range tickets {
			cmds[i] = renewScript.call(1, s.key(t), s.schema, t.Lease.Stamp, leaseMillis)
		}
		// The reply changes nothing: the fill finds out whether the lease stood.
		s.store.batcher.send(s, 0, cmds...)
		timer.Reset(renewEvery)
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

func (s *shelf) Settle(tickets []*store.Ticket) {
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
		if t.State == store.Won && len(t.Entry.Tags) > 0 {
			vouches[i] = s.vouchCommand(t, t.Memo.Seq)
			cmds, bytes = append(cmds, vouches[i]), bytes+len(t.Entry.Tags)*bytesPerClaim
		}
	}
	b := s.store.batcher.send(s, bytes, cmds...)
	at, eraErr := s.await(context.Background(), b)
	for i, t := range tickets {
		cmd := cmds[i].(*redis.Cmd)
		switch err := b.result(context.Background(), cmd); {
		case t.State != store.Won:
		case err != nil:
			t.State, t.Err = store.Failed, err
			// A full server refuses fills but not releases. Nobody waits for this one: the lease lapses anyway.
			s.store.batcher.send(nil, 0, s.releaseCommand(t, store.Outcome{Kind: store.Unshared}))
		case eraErr != nil || s.voids(at, t.Memo.Era, t.Memo.Seq, t.Entry.Absent):
			t.State = store.Rejected // A clear deletes no lease, but what was filled is void.
		case cmd.Val() == int64(1) && (vouches[i] == nil || vouches[i].Val() != int64(0)):
			t.State = store.Filled
		default:
			t.State = store.Rejected
		}
	}
}

// settleCommand returns the fill and its size, or else the release, in which case the ticket's state is final.
func (s *shelf) settleCommand(t *store.Ticket) (*redis.Cmd, int) {
	if t.Outcome.Kind != "" {
		t.State = store.Released
		return s.releaseCommand(t, t.Outcome), 0
	}
	h, data, err := pack(t.Entry, t.Memo, s.spec.MaxValueBytes)
	if err != nil {
		t.State, t.Err = store.Failed, err
		return s.releaseCommand(t, store.Outcome{Kind: store.Unshared}), 0
	}
	s.noteSize(len(data))
	life := max(1, h.keepUntil-h.loaded)
	return fillScript.call(1, s.key(t), s.schema, t.Lease.Stamp, s.store.channel, s.wakeup(t), h.String(), data, life), len(data)
}

func (s *shelf) releaseCommand(t *store.Ticket, o store.Outcome) *redis.Cmd {
	outcome := t.Memo.Era + " " + strconv.FormatInt(t.Memo.Seq, 10) + " " + string(o.Kind) + " " + o.Message[:min(len(o.Message), maxOutcomeMessage)]
	outdates := o.Kind == store.NotFound || o.Kind == store.Unshared
	return releaseScript.call(1, s.key(t), s.schema, t.Lease.Stamp, s.store.channel, s.wakeup(t), outcome, leaseMillis, outdates)
}

func (s *shelf) wakeup(t *store.Ticket) string {
	return message{verbWake, s.store.id, s.spec.Name, t.Key}.String()
}

func (s *shelf) Replace(ctx context.Context, t *store.Ticket) error {
	inv := invalidation{s.spec.Name, verbDrop, []string{t.Key}}
	defer s.tellSuccessor(inv)
	return s.store.ledger.attempt(ctx, inv, func() error {
		m := message{verbDrop, s.store.id, s.spec.Name, t.Key}.String()
		cmd := replaceScript.call(1, s.key(t), s.schema, s.store.newToken(), setEra, leaseMillis, s.store.channel, m)
		at, err := s.await(ctx, s.store.batcher.send(s, 0, cmd))
		if err != nil {
			return err
		}
		at.stamp(t)
		t.State = store.Won
		t.Lease.Stamp, err = cmd.Text()
		return err
	})
}
