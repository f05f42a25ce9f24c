package redisstore

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/store"
)

// shelf is one cache's part of the store. This file reads; lease.go writes.
type shelf struct {
	store *Store
	spec  store.Spec

	// Arguments that every command repeats, boxed once.
	schema, headerField, valueField, leaseField, outcomeField, eraKey, eraLife any

	// typicalSize follows the largest recent value, to size the batches and timeouts of reads.
	typicalSize atomic.Int64
	detached    atomic.Bool
}

func newShelf(s *Store, spec store.Spec) *shelf {
	return &shelf{
		store: s, spec: spec, schema: spec.Schema,
		headerField: "h:" + spec.Schema, valueField: "v:" + spec.Schema,
		leaseField: "l:" + spec.Schema, outcomeField: "o:" + spec.Schema,
		eraKey: s.eraKey(spec.Name), eraLife: spec.MaxLife.Milliseconds() + leaseMillis,
	}
}

func (s *shelf) Link() store.Link { return s.store }

func (s *shelf) Detach() {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	s.detached.Store(true)
	delete(s.store.shelves, s.spec.Name)
}

func (s *shelf) Invalidate(ctx context.Context, keys []string) error {
	return s.invalidate(ctx, invalidation{s.spec.Name, verbDrop, keys})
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
	return s.invalidate(ctx, invalidation{s.spec.Name, verbTags, tags})
}

func (s *shelf) Clear(ctx context.Context) error {
	return s.invalidate(ctx, clearOf(s.spec.Name))
}

func (s *shelf) Read(tickets []*store.Ticket) {
	s.exchange(tickets, len(tickets)*int(s.typicalSize.Load()), func(t *store.Ticket) *redis.Cmd {
		t.Corrupt = false
		if s.store.ledger.owes(s.spec.Name, t.Key) {
			t.State, t.Err, t.Owed = store.Failed, nil, true
			return nil
		}
		return redis.NewCmd(context.Background(), "hmget", s.key(t), s.headerField, s.valueField, s.leaseField, s.outcomeField)
	}, s.interpret)
	if s.spec.Tagged {
		s.checkTags(tickets)
	}
}

// checkTags takes a second round trip for the entries that were loaded before the latest tag invalidation.
func (s *shelf) checkTags(tickets []*store.Ticket) {
	s.exchange(tickets, 0, func(t *store.Ticket) *redis.Cmd {
		if t.State != store.Found || len(t.Entry.Tags) == 0 || t.Memo.EntrySeq == t.Memo.Seq {
			return nil
		}
		return s.vouchCommand(t, t.Memo.EntrySeq)
	}, func(t *store.Ticket, cmd *redis.Cmd, _ moment) error {
		if cmd.Val() != int64(1) {
			t.State, t.Entry = store.Missing, store.Entry{}
		}
		return cmd.Err()
	})
}

// vouchCommand checks the tags of the ticket's entry, and makes their records last as long as it does.
func (s *shelf) vouchCommand(t *store.Ticket, seq int64) *redis.Cmd {
	args := append(make([]any, 0, len(t.Entry.Tags)+4), s.eraKey)
	for _, tag := range t.Entry.Tags {
		args = append(args, s.store.tagKey(s.spec.Name, tag))
	}
	life := max(1, t.Entry.KeepUntil.Sub(clock.Now()).Milliseconds())
	return vouchScript.call(len(args), append(args, t.Memo.Era, seq, life)...)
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
	var fields [4]string
	for i, field := range reply[:min(len(reply), len(fields))] {
		fields[i], _ = field.(string)
	}
	header, value, lease, outcome := fields[0], fields[1], fields[2], fields[3]

	t.Outcome = readOutcome(outcome, t.Lease.Stamp, at)
	t.Lease, t.Memo.Void = readLease(lease, at)
	t.State, t.Memo.Header = store.Missing, header
	if header != "" && s.readEntry(t, header, value, at) {
		t.State = store.Found
	}
	return nil
}

// voids reports whether an entry is of an earlier era, or predates a tag invalidation while nobody knows which tags it would have.
func (s *shelf) voids(at moment, era string, seq int64, absent bool) bool {
	return era != at.era || seq != at.seq && (absent || !s.spec.Tagged)
}

func (s *shelf) readEntry(t *store.Ticket, text, value string, at moment) bool {
	h, ok := parseHeader(text)
	if !ok {
		t.Corrupt = true
		return false
	}
	if s.voids(at, h.era, h.seq, h.form == formAbsent) || h.keepUntil <= at.millis {
		return false
	}
	t.Memo.EntrySeq = h.seq
	s.noteSize(len(value))
	var err error
	if t.Entry, err = unpack(h, value, s.spec.MaxValueBytes, at.local); err != nil {
		t.Corrupt = true
	}
	return err == nil
}

// readLease returns the lease if it stands, and otherwise its stamp, which a claim may override.
func readLease(text string, at moment) (lease store.Lease, void string) {
	var deadline, stamp, era, watched string
	if !cutFields(text, &deadline, &stamp, &era, &watched) {
		return lease, ""
	}
	// A deadline further off than any lease runs means that Redis's clock was set back.
	until, _ := strconv.ParseInt(deadline, 10, 64)
	left := until - at.millis
	if left > 0 && left < 10*leaseMillis && (era == at.era || era == setEra) && (watched == "0" || watched == "1") {
		return store.Lease{Stamp: stamp, ForSet: era == setEra, Watched: watched == "1"}, ""
	}
	return lease, stamp
}

// readOutcome accepts only the outcome of the lease that was awaited: errors are shared, not cached.
func readOutcome(text, awaited string, at moment) store.Outcome {
	var deadline, stamp, era, seq, kind, message string
	if !cutFields(text, &deadline, &stamp, &era, &seq, &kind, &message) || stamp != awaited || era != at.era ||
		kind == string(store.Withdrawn) || kind == string(store.NotFound) && seq != strconv.FormatInt(at.seq, 10) {
		return store.Outcome{}
	}
	return store.Outcome{Kind: store.OutcomeKind(kind), Message: message}
}

// exchange sends the command that ask gives for each ticket, unless it is nil, and passes each reply to answer.
func (s *shelf) exchange(tickets []*store.Ticket, bytes int,
	ask func(*store.Ticket) *redis.Cmd, answer func(*store.Ticket, *redis.Cmd, moment) error,
) {
	cmds := make([]redis.Cmder, 0, len(tickets))
	asked := make([]*store.Ticket, 0, len(tickets))
	for _, t := range tickets {
		if cmd := ask(t); cmd != nil {
			cmds, asked = append(cmds, cmd), append(asked, t)
		}
	}
	if len(cmds) == 0 {
		return
	}
	at, batchErr := s.await(context.Background(), s.store.batcher.send(s, bytes, cmds...))
	for i, t := range asked {
		err := batchErr
		if err == nil {
			at.stamp(t)
			err = answer(t, cmds[i].(*redis.Cmd), at)
		}
		if err != nil {
			t.State, t.Err = store.Failed, err
		}
	}
}

// moment is Redis's time, the cache's era and the number of its latest tag invalidation, read at some point between sent and received.
type moment struct {
	millis, seq    int64
	era            string
	sent, received clock.Time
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

func (s *shelf) eraCommand() *redis.Cmd {
	return eraScript.call(1, s.eraKey, s.eraLife, s.store.newToken())
}

// await waits for a batch that checks the shelf's era.
func (s *shelf) await(ctx context.Context, b *batch) (moment, error) {
	if err := b.wait(ctx); err != nil {
		return moment{}, err
	}
	reply, err := b.eraOf(s).Text()
	if err != nil {
		return moment{}, err
	}
	var millis, seq string
	m := moment{sent: b.sent, received: b.received}
	cutFields(reply, &millis, &m.era, &seq)
	if m.millis, err = strconv.ParseInt(millis, 10, 64); err == nil {
		m.seq, err = strconv.ParseInt(seq, 10, 64)
	}
	if err != nil {
		return moment{}, fmt.Errorf("unexpected reply from Redis: %w", err)
	}
	return m, nil
}

func (s *shelf) key(t *store.Ticket) string { return s.store.entryKey(s.spec.Name, t.Key) }

func (s *shelf) noteSize(n int) {
	if old := s.typicalSize.Load(); int64(n) > old || int64(n) < old/2 {
		s.typicalSize.Store(max(int64(n), old/16*15))
	}
}
