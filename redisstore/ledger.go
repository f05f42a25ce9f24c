package redisstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
)

const (
	keysPerMessage = 256
	// maxOwedKeys bounds a cache's debts. Past it, one clear of the whole cache is owed instead.
	maxOwedKeys = 100_000
)

// ledger sends invalidations, and keeps those that failed until they land.
//
// Each debt has a number, and a delete pays only the debts that existed when it was sent.
// Otherwise: a retry's delete runs; an old value is filled; a newer invalidation fails;
// the retry's reply arrives and cancels the newer debt.
type ledger struct {
	store *Store
	ctx   context.Context // ends when the store closes
	// indebted lets reads skip the mutex while nothing is owed.
	indebted atomic.Bool

	mu       sync.RWMutex // guards the fields below
	latest   uint64       // the newest debt's number
	accounts map[string]*account
	retrying bool
	closed   bool
}

// account holds the numbers of one cache's debts.
type account struct {
	keys  map[string]uint64
	clear uint64 // 0 if no clear is owed
}

func newLedger(ctx context.Context, s *Store) *ledger {
	return &ledger{store: s, ctx: ctx, accounts: map[string]*account{}}
}

// owes reports whether Redis may still hold a value that this process has invalidated.
func (l *ledger) owes(cache, key string) bool {
	if !l.indebted.Load() {
		return false
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	a := l.accounts[cache]
	return a != nil && (a.clear != 0 || a.keys[key] != 0)
}

// attempt runs send, which deletes the keys, and records them as paid or as owed.
func (l *ledger) attempt(ctx context.Context, cache string, keys []string, send func() error) error {
	upTo := l.mark()
	err := ctx.Err()
	if err == nil {
		err = send()
	}
	if err != nil {
		return l.owe(cache, keys, err)
	}
	l.pay(cache, upTo, keys, false)
	return nil
}

// sendKeys deletes the keys and announces it.
func (l *ledger) sendKeys(ctx context.Context, cache string, keys []string) error {
	s := l.store
	for chunk := range slices.Chunk(keys, keysPerMessage) {
		args := make([]any, 0, len(chunk)+2)
		for _, key := range chunk {
			args = append(args, s.entryKey(cache, key))
		}
		m := message{verbDrop, s.id, cache, strings.Join(chunk, " ")}.String()
		if err := l.run(ctx, 2*len(m), invalidateScript.call(len(chunk), append(args, s.channel, m)...)); err != nil {
			return err
		}
	}
	return nil
}

// sendClear ends the cache's era and announces it.
func (l *ledger) sendClear(ctx context.Context, cache string) error {
	s := l.store
	return l.run(ctx, 0, invalidateScript.call(1, s.eraKey(cache), s.channel, message{verbClear, s.id, cache, ""}.String()))
}

func (l *ledger) run(ctx context.Context, bytes int, cmd *redis.Cmd) error {
	return l.store.batcher.send(nil, bytes, cmd).result(ctx, cmd)
}

func (l *ledger) mark() uint64 {
	if !l.indebted.Load() {
		return 0
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.latest
}

// owe records the debt, and returns the error for the caller whose invalidation failed.
func (l *ledger) owe(cache string, keys []string, cause error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[cache]
	if a == nil {
		a = &account{keys: map[string]uint64{}}
		l.accounts[cache] = a
	}
	l.latest++
	l.indebted.Store(true)
	if len(a.keys)+len(keys) > maxOwedKeys {
		a.keys, a.clear = map[string]uint64{}, l.latest
	} else {
		for _, key := range keys {
			a.keys[key] = l.latest
		}
	}

	if l.closed {
		return fmt.Errorf("the store is closed, so other processes were not told: %w", larder.ErrClosed)
	}
	if !l.retrying {
		l.retrying = true
		go l.retry()
	}
	return fmt.Errorf("%w: %w", larder.ErrPending, cause)
}

// pay cancels the debts numbered up to upTo: those for the keys, or all of the cache's.
func (l *ledger) pay(cache string, upTo uint64, keys []string, all bool) {
	if upTo == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[cache]
	if a == nil {
		return
	}
	if all {
		keys = slices.Collect(maps.Keys(a.keys))
		if a.clear <= upTo {
			a.clear = 0
		}
	}
	for _, key := range keys {
		if a.keys[key] <= upTo {
			delete(a.keys, key)
		}
	}
	if len(a.keys) == 0 && a.clear == 0 {
		delete(l.accounts, cache)
		l.indebted.Store(len(l.accounts) > 0)
	}
}

// retry runs until nothing is owed or the store closes.
func (l *ledger) retry() {
	for backoff := minBackoff; l.keepRetrying(); {
		err := l.flush()
		if err == nil {
			backoff = minBackoff
			continue
		}
		if l.ctx.Err() == nil {
			l.store.log.Warn("larder: invalidations are undelivered; retrying", "error", err)
		}
		pause(l.ctx, backoff)
		backoff = min(2*backoff, maxBackoff)
	}
}

func (l *ledger) keepRetrying() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.retrying = len(l.accounts) > 0 && !l.closed
	return l.retrying
}

// flush tries once to pay every debt.
func (l *ledger) flush() error {
	l.mu.RLock()
	caches := slices.Collect(maps.Keys(l.accounts))
	l.mu.RUnlock()

	var errs []error
	for _, cache := range caches {
		if err := l.flushCache(cache); err != nil {
			errs = append(errs, fmt.Errorf("cache %q: %w", cache, err))
		}
	}
	return errors.Join(errs...)
}

func (l *ledger) flushCache(cache string) error {
	l.mu.RLock()
	upTo, all := l.latest, false
	var keys []string
	if a := l.accounts[cache]; a != nil {
		keys, all = slices.Collect(maps.Keys(a.keys)), a.clear != 0
	}
	l.mu.RUnlock()

	if all {
		if err := l.sendClear(l.ctx, cache); err != nil {
			return fmt.Errorf("all keys: %w", err)
		}
		l.pay(cache, upTo, nil, true)
		return nil
	}
	left := len(keys)
	for chunk := range slices.Chunk(keys, keysPerMessage) {
		if err := l.sendKeys(l.ctx, cache, chunk); err != nil {
			return fmt.Errorf("%d keys: %w", left, err)
		}
		l.pay(cache, upTo, chunk, false)
		left -= len(chunk)
	}
	return nil
}

func (l *ledger) close() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	if err := l.flush(); err != nil {
		return fmt.Errorf("redisstore: closed with invalidations undelivered, so old values may last their TTL: %w", err)
	}
	return nil
}
