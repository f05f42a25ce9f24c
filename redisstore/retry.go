package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
)

// awaitRound returns nil once the debts that stand now are paid.
func (l *ledger) awaitRound(ctx context.Context) error {
	l.mu.RLock()
	round := l.next
	l.mu.RUnlock()
	if round == nil {
		return nil
	}
	if err := l.store.blocked(); err != nil {
		return err
	}
	l.hurry.ring()
	wait, cancel := context.WithTimeout(ctx, l.store.opts.Timeout)
	defer cancel()
	if err := round.wait(wait); err == nil || wait.Err() == nil {
		return err
	}
	return errors.New("earlier invalidations are still undelivered")
}

// blocked returns an error if some keys are known to be out of reach.
func (s *Store) blocked() (err error) {
	if s.cluster != nil && !s.cluster.view.Load().whole {
		return errNoPrimary
	}
	for _, n := range s.nodes() {
		err = cmp.Or(err, n.breaker.err())
	}
	return err
}

// retry runs until nothing is owed or the store closes.
func (l *ledger) retry() {
	ctx := l.store.ctx
	for backoff := minBackoff; ; {
		round, last := l.beginRound()
		if last {
			if !l.indebted.Load() {
				l.store.log.Info("larder: all owed invalidations are delivered")
			}
			round.set(nil)
			return
		}
		err := l.flush()
		round.set(err)

		if err == nil {
			backoff = minBackoff
		} else if pause(ctx, minBackoff, nil) {
			l.store.log.Warn("larder: invalidations are undelivered; retrying", "error", err)
			pause(ctx, backoff, l.hurry)
			backoff = min(2*backoff, maxBackoff)
		}
	}
}

// beginRound returns the outcome that this round is to set, and whether the retry has nothing left to do.
func (l *ledger) beginRound() (round *outcome, last bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	round, l.next = l.next, nil
	if last = len(l.accounts) == 0 || l.closed; !last {
		l.next = newOutcome()
	}
	return round, last
}

// payment is one sending of a debt.
type payment struct {
	number uint64
	cache  string
	target
	missed homeSet
}

// flush tries once to pay every debt. While some of a cluster is out of reach, it only sends what has not arrived.
func (l *ledger) flush() error {
	blocked := l.store.blocked()
	if blocked != nil && l.store.cluster == nil {
		return blocked
	}
	due := l.due()
	if l.store.cluster != nil && slices.ContainsFunc(due, func(p payment) bool { return p.missed != 0 }) {
		// Trying everything in order each time would void the healthy shards' tags again and again.
		if err := l.catchUp(due); err != nil {
			return err
		}
		due, blocked = l.due(), l.store.blocked()
	}
	if blocked != nil {
		return blocked
	}
	for chunk := range chunksOf(due) {
		for i := range chunk {
			chunk[i].missed = 0 // All goes everywhere now, so this must not part the keys of one call.
		}
		var invs []invalidation
		for run := range runsOf(chunk) {
			invs = append(invs, invalidationOf(run))
		}
		if err := l.store.publish(l.store.ctx, invs...); err != nil {
			return fmt.Errorf("cache %q: %w", chunk[0].cache, err)
		}
		for _, inv := range invs {
			if l.remember(inv); l.store.cluster != nil {
				l.store.apply(inv) // What is only repeated has been read from Redis meanwhile.
			}
		}
		l.update(chunk, func(debt, target) debt { return debt{} })
	}
	return nil
}

// catchUp sends debts to the parts of a cluster that they have missed.
func (l *ledger) catchUp(due []payment) (err error) {
	for run := range runsOf(slices.DeleteFunc(due, func(p payment) bool { return p.missed == 0 })) {
		short := l.store.cluster.publish(l.store.ctx, invalidationOf(run), run[0].missed)
		l.update(run, func(d debt, t target) debt { return debt{d.first, d.last, d.missed & short.missed(t)} })
		err = cmp.Or(err, short.cause)
	}
	return err
}

// due returns a payment for each debt, in the order of the calls.
func (l *ledger) due() (due []payment) {
	l.mu.RLock()
	for cache, a := range l.accounts {
		for t, d := range a.debts {
			if due = append(due, payment{d.last, cache, t, d.missed}); d.first != d.last {
				due = append(due, payment{d.first, cache, t, d.missed})
			}
		}
	}
	l.mu.RUnlock()
	slices.SortFunc(due, func(a, b payment) int { return cmp.Compare(a.number, b.number) })
	return due
}

// chunksOf yields up to namesPerMessage payments at a time. It splits only a call that has more,
// since a value and its part must go in one step.
func chunksOf(due []payment) iter.Seq[[]payment] {
	return func(yield func([]payment) bool) {
		for len(due) > 0 {
			n := min(len(due), namesPerMessage)
			if n < len(due) && due[n].number != due[0].number {
				next := due[n].number
				n = slices.IndexFunc(due, func(p payment) bool { return p.number == next })
			}
			if !yield(due[:n]) {
				return
			}
			due = due[n:]
		}
	}
}

// runsOf yields the stretches of payments that one invalidation can make.
func runsOf(payments []payment) iter.Seq[[]payment] {
	return func(yield func([]payment) bool) {
		for len(payments) > 0 {
			first := payments[0]
			n := slices.IndexFunc(payments, func(p payment) bool {
				return p.cache != first.cache || p.verb != first.verb || p.missed != first.missed
			})
			if n < 0 {
				n = len(payments)
			}
			if !yield(payments[:n]) {
				return
			}
			payments = payments[n:]
		}
	}
}

func invalidationOf(run []payment) invalidation {
	inv := invalidation{cache: run[0].cache, verb: run[0].verb}
	for _, p := range run {
		inv.names = append(inv.names, p.name)
	}
	return inv
}

// update changes the debts that the payments stood for, unless they have been renewed since.
func (l *ledger) update(payments []payment, change func(debt, target) debt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range payments {
		a := l.accounts[p.cache]
		if a == nil {
			continue
		}
		if d, owed := a.debts[p.target]; owed && d.last <= p.number {
			a.set(p.target, change(d, p.target))
		}
		if len(a.debts) == 0 {
			delete(l.accounts, p.cache)
		}
	}
	l.indebted.Store(len(l.accounts) > 0)
}

// close makes a last attempt to pay the debts.
func (l *ledger) close() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	if !l.indebted.Load() {
		return nil
	}
	var probes sync.WaitGroup // Redis may be back, with the next probe yet to come.
	for _, n := range l.store.nodes() {
		if n.breaker.err() != nil {
			probes.Go(func() { n.breaker.try() })
		}
	}
	probes.Wait()
	err := l.flush()
	if owed := l.owed(); err != nil && owed > 0 {
		return fmt.Errorf("redisstore: closed with %d undelivered invalidations, so old values may last their TTL: %w", owed, err)
	}
	return nil
}
