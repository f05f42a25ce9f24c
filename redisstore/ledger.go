package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
)

const (
	// maxOwed bounds a cache's debts. Past it, one clear of the whole cache is owed instead.
	maxOwed = 100_000
	// maxRecent bounds the names that are remembered in case a failover has lost them.
	maxRecent = 4096
)

// ledger keeps the invalidations that failed until they land. retry.go pays them.
//
// Debts are numbered, and are paid in that order, before any later invalidation is sent.
// Otherwise a page could be invalidated before its product, and be built again from the old one.
// On a cluster one dead shard must not hold up the others, so a later one is sent at once, and again in its turn.
//
// A delete pays only the debts that existed when it was sent. Otherwise: a retry's delete runs;
// an old value is filled; a newer invalidation fails; the retry's reply cancels the newer debt.
type ledger struct {
	store *Store
	// indebted lets reads skip the mutex while nothing is owed.
	indebted atomic.Bool
	hurry    bell

	mu       sync.RWMutex // guards the fields below
	latest   uint64
	accounts map[string]*account // by cache
	next     *outcome            // of the retry's next round; nil unless it is running
	closed   bool

	recentMu sync.Mutex // guards the fields below
	recent   []delivery // oldest first
	names    int        // in all of recent
	// forgotten has, for each cache, when the latest delivery that no longer fits was made.
	forgotten map[string]clock.Time
}

// account holds what is owed for one cache.
type account struct {
	debts map[target]debt
	// wide counts, for each home, the tags and clears that have not reached it.
	wide [format.HomeCount]int
}

// debt holds the numbers of the first and last call that it stands for. It is sent in both places.
type debt struct {
	first, last uint64
	// missed is empty if it has arrived everywhere, and is only to be repeated. For a key, any other value means that it has not.
	missed homeSet
}

type delivery struct {
	invalidation
	at clock.Time
}

// shortfall is what an attempt left undone. Its zero value is success.
type shortfall struct {
	cause error
	homes homeSet
	keys  map[string]bool // nil stands for all, if there is a cause
}

func missedAll(cause error) shortfall {
	if cause == nil {
		return shortfall{}
	}
	return shortfall{cause: cause, homes: allHomes}
}

func (s shortfall) missed(t target) homeSet {
	switch {
	case t.verb != format.VerbDrop:
		return s.homes
	case s.keys[t.name] || s.keys == nil && s.cause != nil:
		return allHomes
	}
	return 0
}

func newLedger(s *Store) *ledger {
	return &ledger{store: s, hurry: newBell(), accounts: map[string]*account{}, forgotten: map[string]clock.Time{}}
}

// owes reports whether Redis may still hold a value, in the given home, that this process has invalidated. A tag may be on any key.
func (l *ledger) owes(cache, key string, home homeSet) bool {
	if !l.indebted.Load() {
		return false
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	a := l.accounts[cache]
	return a != nil && (a.wide[bits.TrailingZeros64(uint64(home))] > 0 || a.debts[target{format.VerbDrop, key}].missed != 0)
}

// set records a debt, or removes it if it is zero.
func (a *account) set(t target, d debt) {
	if old := a.debts[t]; t.verb != format.VerbDrop {
		for home := range a.wide {
			a.wide[home] += int(d.missed>>home&1) - int(old.missed>>home&1)
		}
	}
	if d == (debt{}) {
		delete(a.debts, t)
	} else {
		a.debts[t] = d
	}
}

// attempt runs send, which delivers the invalidation. What cannot be done now is owed.
// A Set's is not repeatable, since that would delete its value.
func (l *ledger) attempt(ctx context.Context, inv invalidation, repeatable bool, send func() shortfall) error {
	var behind error
	if ctx.Err() == nil && l.indebted.Load() {
		behind = l.awaitRound(ctx)
	}
	var short shortfall
	if ctx.Err() != nil || behind != nil && l.store.cluster == nil {
		short = missedAll(cmp.Or(ctx.Err(), behind))
	} else {
		short = send()
	}
	if short.cause != nil || repeatable && behind != nil {
		return l.owe(inv, short)
	}
	if repeatable {
		l.remember(inv)
	}
	return nil
}

// owe records the debt, and returns the error for the caller.
func (l *ledger) owe(inv invalidation, short shortfall) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest++
	a := l.accounts[inv.cache]
	if a == nil {
		a = &account{debts: map[target]debt{}}
		l.accounts[inv.cache] = a
	}
	if len(a.debts)+len(inv.names) > maxOwed {
		l.store.log.Warn("larder: too many invalidations are owed; the whole cache will be cleared instead", "cache", inv.cache)
		all := debt{l.latest, l.latest, 0}
		if short.cause != nil {
			all.missed = allHomes
		}
		for _, d := range a.debts {
			all.first, all.missed = min(all.first, d.first), all.missed|d.missed
		}
		*a = account{debts: map[target]debt{}}
		a.set(target{format.VerbClear, ""}, all)
	} else {
		for _, name := range inv.names {
			t := target{inv.verb, name}
			old := a.debts[t]
			a.set(t, debt{cmp.Or(old.first, l.latest), l.latest, old.missed | short.missed(t)})
		}
	}
	l.indebted.Store(true)

	if l.next == nil && !l.closed {
		l.next = newOutcome()
		go l.retry()
	}
	switch {
	case short.cause == nil:
		return nil
	case l.closed:
		return fmt.Errorf("the store is closed, so other processes were not told: %w", larder.ErrClosed)
	}
	return fmt.Errorf("%w: %w", larder.ErrPending, short.cause)
}

// remember notes a delivery for repeatSince.
func (l *ledger) remember(inv invalidation) {
	if l.store.cluster != nil {
		return // A cluster's primary stops taking writes before it is replaced.
	}
	l.recentMu.Lock()
	defer l.recentMu.Unlock()
	l.recent, l.names = append(l.recent, delivery{inv, clock.Now()}), l.names+len(inv.names)
	for l.names > maxRecent {
		oldest := &l.recent[0]
		l.forgotten[oldest.cache], l.names = oldest.at, l.names-len(oldest.names)
		*oldest, l.recent = delivery{}, l.recent[1:]
	}
}

// repeatSince owes the latest deliveries again, after a failover. Sentinel's clients do not all move in one instant,
// so the old primary may have taken a delete while another process was filling the new one.
func (l *ledger) repeatSince(since clock.Time) {
	l.recentMu.Lock()
	defer l.recentMu.Unlock()
	short := missedAll(errors.New("Redis has failed over")) //nolint:staticcheck // Redis is a name.
	for cache, at := range l.forgotten {
		if at >= since {
			_ = l.owe(clearOf(cache), short) // Nobody is waiting.
		}
	}
	for _, d := range l.recent {
		if d.at >= since {
			_ = l.owe(d.invalidation, short)
		}
	}
	l.recent, l.names = nil, 0
	clear(l.forgotten)
}

// owed returns the number of debts that have not arrived.
func (l *ledger) owed() (n int) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, a := range l.accounts {
		for _, d := range a.debts {
			if d.missed != 0 {
				n++
			}
		}
	}
	return n
}
