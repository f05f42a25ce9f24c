package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder/larder"
)

// maxOwed bounds a cache's debts. Past it, one clear of the whole cache is owed instead.
const maxOwed = 100_000

// ledger keeps the invalidations that failed until they land.
//
// Debts are numbered, and are paid in that order, before any later invalidation is sent.
// Otherwise a page could be invalidated before its product, and be built again from the old one.
//
// A delete pays only the debts that existed when it was sent. Otherwise: a retry's delete runs;
// an old value is filled; a newer invalidation fails; the retry's reply cancels the newer debt.
type ledger struct {
	store *Store
	ctx   context.Context // ends when the store closes
	// indebted lets reads skip the mutex while nothing is owed.
	indebted atomic.Bool
	hurry    chan struct{} // cuts the retry's pause short

	mu       sync.RWMutex // guards the fields below
	latest   uint64
	accounts map[string]account // by cache
	tagDebts map[string]int     // how many of a cache's debts are for tags
	next     *round             // nil unless the retry is running
	closed   bool
}

type account map[target]debt

// debt holds the numbers of the first and last call that it stands for. It is sent in both places.
type debt struct{ first, last uint64 }

// round is one attempt to pay every debt.
type round struct {
	done chan struct{}
	err  error
}

func newLedger(ctx context.Context, s *Store) *ledger {
	return &ledger{store: s, ctx: ctx, hurry: make(chan struct{}, 1), accounts: map[string]account{}, tagDebts: map[string]int{}}
}

// owes reports whether Redis may still hold a value that this process has invalidated. A tag may be on any key.
func (l *ledger) owes(cache, key string) bool {
	if !l.indebted.Load() {
		return false
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	a := l.accounts[cache]
	return l.tagDebts[cache] > 0 || a[target{verbClear, ""}].last != 0 || a[target{verbDrop, key}].last != 0
}

// attempt runs send, which delivers the invalidation. If that cannot be done now, it is owed.
func (l *ledger) attempt(ctx context.Context, inv invalidation, send func() error) error {
	err := ctx.Err()
	if err == nil && l.indebted.Load() {
		err = l.awaitRound(ctx)
	}
	if err == nil {
		err = send()
	}
	if err != nil {
		return l.owe(inv, err)
	}
	return nil
}

// awaitRound returns nil once the debts that stand now are paid.
func (l *ledger) awaitRound(ctx context.Context) error {
	l.mu.RLock()
	r := l.next
	l.mu.RUnlock()
	if r == nil {
		return nil
	}
	select {
	case l.hurry <- struct{}{}:
	default:
	}
	timer := time.NewTimer(l.store.batcher.timeout)
	defer timer.Stop()
	select {
	case <-r.done:
		return r.err
	case <-timer.C:
		return errors.New("earlier invalidations are still undelivered")
	case <-ctx.Done():
		return ctx.Err()
	}
}

// owe records the debt, and returns the error for the caller whose invalidation failed.
func (l *ledger) owe(inv invalidation, cause error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest++
	a := l.accounts[inv.cache]
	if len(a)+len(inv.names) > maxOwed {
		all := debt{l.latest, l.latest}
		for _, d := range a {
			all.first = min(all.first, d.first)
		}
		a = account{{verbClear, ""}: all}
		delete(l.tagDebts, inv.cache)
	} else {
		if a == nil {
			a = account{}
		}
		for _, name := range inv.names {
			t := target{inv.verb, name}
			if t.verb == verbTags && a[t].last == 0 {
				l.tagDebts[inv.cache]++
			}
			a[t] = debt{cmp.Or(a[t].first, l.latest), l.latest}
		}
	}
	l.accounts[inv.cache] = a
	l.indebted.Store(true)

	if l.closed {
		return fmt.Errorf("the store is closed, so other processes were not told: %w", larder.ErrClosed)
	}
	if l.next == nil {
		l.next = &round{done: make(chan struct{})}
		go l.retry()
	}
	return fmt.Errorf("%w: %w", larder.ErrPending, cause)
}

// retry runs until nothing is owed or the store closes.
func (l *ledger) retry() {
	var err error
	for backoff := minBackoff; ; {
		r, last := l.beginRound()
		if last {
			close(r.done)
			return
		}
		if err != nil {
			err = l.store.ping(l.ctx) // Cheaper than sorting the debts for nothing.
		}
		if err == nil {
			err = l.flush()
		}
		r.err = err
		close(r.done)

		if err == nil {
			backoff = minBackoff
		} else if pause(l.ctx, minBackoff, nil) {
			l.store.log.Warn("larder: invalidations are undelivered; retrying", "error", err)
			pause(l.ctx, backoff, l.hurry)
			backoff = min(2*backoff, maxBackoff)
		}
	}
}

func (l *ledger) beginRound() (r *round, last bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r, l.next = l.next, nil
	if last = len(l.accounts) == 0 || l.closed; !last {
		l.next = &round{done: make(chan struct{})}
	}
	return r, last
}

// payment is one sending of a debt.
type payment struct {
	number uint64
	cache  string
	target
}

// flush tries once to pay every debt.
func (l *ledger) flush() error {
	var due []payment
	l.mu.RLock()
	for cache, a := range l.accounts {
		for t, d := range a {
			if due = append(due, payment{d.last, cache, t}); d.first != d.last {
				due = append(due, payment{d.first, cache, t})
			}
		}
	}
	l.mu.RUnlock()
	slices.SortFunc(due, func(a, b payment) int { return cmp.Compare(a.number, b.number) })

	for chunk := range slices.Chunk(due, namesPerMessage) {
		var run []invalidation
		for _, p := range chunk {
			if n := len(run) - 1; n >= 0 && run[n].cache == p.cache && run[n].verb == p.verb {
				run[n].names = append(run[n].names, p.name)
			} else {
				run = append(run, invalidation{p.cache, p.verb, []string{p.name}})
			}
		}
		if err := l.store.publish(l.ctx, run...); err != nil {
			return fmt.Errorf("cache %q: %w", chunk[0].cache, err)
		}
		l.pay(chunk)
	}
	return nil
}

func (l *ledger) pay(payments []payment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range payments {
		a := l.accounts[p.cache]
		if d, owed := a[p.target]; owed && d.last <= p.number {
			if delete(a, p.target); p.verb == verbTags {
				l.tagDebts[p.cache]--
			}
		}
		if len(a) == 0 {
			delete(l.accounts, p.cache)
			delete(l.tagDebts, p.cache)
		}
	}
	l.indebted.Store(len(l.accounts) > 0)
}

func (l *ledger) close() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	err := l.flush()

	l.mu.RLock()
	defer l.mu.RUnlock()
	owed := 0
	for _, a := range l.accounts {
		owed += len(a)
	}
	if err == nil || owed == 0 {
		return nil
	}
	return fmt.Errorf("redisstore: closed with %d undelivered invalidations, so old values may last their TTL: %w", owed, err)
}
