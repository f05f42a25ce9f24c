// Package redisstore connects caches to Redis, where a fleet shares its values,
// leases and invalidations.
//
// Make one [Store] for each process, from the go-redis client that the service already has,
// and give it to every cache. It needs no change to the client's settings.
package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/crew"
	"github.com/larder/larder/internal/keys"
	"github.com/larder/larder/internal/store"
	"github.com/larder/larder/internal/throttle"
)

const (
	defaultMaxLag  = 5 * time.Second
	minMaxLag      = 50 * time.Millisecond
	defaultTimeout = 200 * time.Millisecond
	// startWait bounds how long New waits for the link.
	startWait = time.Second
)

// Options configures a [Store]. The zero value is ready to use.
type Options struct {
	// Prefix begins every key and channel. Processes share caches only under the same one.
	// It is made of letters, digits and "_-./". Default: "larder".
	Prefix string

	// MaxLag bounds how long after an invalidation another process may still return the old value,
	// whatever messages are lost. A process that has not heard from Redis for this long
	// stops trusting its copies. Default: 5 seconds.
	MaxLag time.Duration

	// Timeout is how long Redis has to answer before callers go on without it.
	// Large values get 50 ms more for each megabyte. Default: 200 ms.
	Timeout time.Duration

	// Logger receives changes of state and background failures. Default: [slog.Default].
	Logger *slog.Logger
}

// Store is a process's connection to the tier that its fleet shares. It is safe for concurrent use.
type Store struct {
	prefix  string
	maxLag  time.Duration
	id      string // tells this store's messages and tokens from all others
	channel string
	log     *throttle.Logger
	tokens  atomic.Uint64
	stop    context.CancelFunc

	batcher *batcher
	link    *link
	ledger  *ledger

	mu      sync.RWMutex // guards the fields below, and is held while listeners run
	shelves map[string]*shelf
	heard   clock.Time // when the latest heartbeat to return was sent
	closed  bool
}

// New returns a store that uses client, which stays the caller's to close, after the store.
//
// It waits up to a second for the link, and succeeds even if Redis is down:
// caches then read from their source until it is back.
func New(client redis.UniversalClient, opts Options) (*Store, error) {
	node, ok := client.(*redis.Client)
	switch {
	case client == nil, ok && node == nil:
		return nil, errors.New("redisstore: the client is nil")
	case !ok:
		return nil, fmt.Errorf("redisstore: a %T is not supported; use a *redis.Client", client)
	case opts.MaxLag != 0 && opts.MaxLag < minMaxLag:
		return nil, fmt.Errorf("redisstore: Options.MaxLag is %v, and must be at least %v", opts.MaxLag, minMaxLag)
	case opts.Timeout != 0 && opts.Timeout < time.Millisecond:
		return nil, fmt.Errorf("redisstore: Options.Timeout is %v, and must be at least 1ms", opts.Timeout)
	}
	prefix := cmp.Or(opts.Prefix, "larder")
	if err := keys.CheckName(prefix); err != nil {
		return nil, fmt.Errorf("redisstore: Options.Prefix %q %w", prefix, err)
	}

	ctx, stop := context.WithCancel(context.Background())
	s := &Store{
		prefix: prefix,
		maxLag: cmp.Or(opts.MaxLag, defaultMaxLag),
		id:     rand.Text()[:16],
		// Channels are shared by all of a server's databases.
		channel: prefix + ":#events:" + strconv.Itoa(node.Options().DB),
		log:     throttle.New(opts.Logger, "prefix", prefix),
		stop:    stop,
		batcher: &batcher{client: node, timeout: cmp.Or(opts.Timeout, defaultTimeout), ctx: ctx, crew: crew.New((*batcher).work)},
		shelves: map[string]*shelf{},
	}
	s.ledger = newLedger(ctx, s)
	s.link = startLink(ctx, s)
	// Copies made before the link is up are discarded when it comes up.
	waitFor(s.link.tried, startWait)
	return s, nil
}

// Sync returns nil once this process has applied every invalidation that any process
// completed before the call. It takes one round trip, which concurrent calls share.
func (s *Store) Sync(ctx context.Context) error {
	if err := s.link.sync(ctx); err != nil {
		return fmt.Errorf("redisstore: sync: %w", err)
	}
	return nil
}

// Close makes a last attempt at undelivered invalidations, and returns an error if any remain.
// Close the caches first, so that they can give up their leases.
func (s *Store) Close() error {
	s.mu.Lock()
	closed := s.closed
	s.closed = true
	s.mu.Unlock()
	if closed {
		return nil
	}

	err := s.ledger.close()
	s.stop()
	s.batcher.crew.Close()
	// go-redis cannot be interrupted while it greets a frozen server, so the link may end later.
	waitFor(s.link.stopped, startWait)
	return err
}

// Attach is how [larder.New] registers a cache. Programs do not call it.
func (s *Store) Attach(spec store.Spec) (store.Shelf, error) {
	if s == nil {
		return nil, errors.New("the store is nil")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, fmt.Errorf("the store is closed: %w", larder.ErrClosed)
	}
	if s.shelves[spec.Name] != nil {
		return nil, errors.New("an open cache on this store has the same Name")
	}
	shelf := newShelf(s, spec)
	s.shelves[spec.Name] = shelf
	spec.Listener.Heard(s.heard, s.maxLag)
	return shelf, nil
}

// deliver applies a message from the link.
func (s *Store) deliver(payload string) {
	m, ok := parseMessage(payload)
	if !ok {
		// It may be a newer release's way of invalidating.
		s.log.Warn("larder: unknown message; dropping all local copies")
		s.dropAll()
		return
	}
	// A process applies its own invalidations when Redis answers. With several keys that may be too late:
	// the loader of one could sync in the meantime, and then read the old copy of another.
	if m.origin != s.id || m.verb != verbDrop || strings.Contains(m.body, " ") {
		s.apply(invalidation{m.cache, m.verb, strings.Split(m.body, " ")})
	}
}

// apply tells the cache, if this process has it.
func (s *Store) apply(inv invalidation) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	shelf := s.shelves[inv.cache]
	if shelf == nil {
		return
	}
	switch listener := shelf.spec.Listener; inv.verb {
	case verbDrop:
		listener.Drop(inv.names)
	case verbTags:
		listener.DropTags(inv.names)
	case verbWake:
		listener.Wake(inv.names[0])
	default:
		listener.DropAll()
	}
}

func (s *Store) dropAll() {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, shelf := range s.shelves {
		shelf.spec.Listener.DropAll()
	}
}

// markHeard tells the caches that a heartbeat sent at the given time has returned.
func (s *Store) markHeard(sent clock.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heard = max(s.heard, sent)
	for _, shelf := range s.shelves {
		shelf.spec.Listener.Heard(s.heard, s.maxLag)
	}
}

// newToken returns text that no other request has, and that is a prefix of no other's.
func (s *Store) newToken() string {
	return s.id + strconv.FormatUint(s.tokens.Add(1), 36) + "."
}

func (s *Store) entryKey(cache, key string) string { return s.prefix + ":" + cache + ":" + key }

// eraKey cannot collide with an entry's key, because no name holds a '#'.
func (s *Store) eraKey(cache string) string { return s.prefix + ":" + cache + "#era" }

func (s *Store) tagKey(cache, tag string) string { return s.prefix + ":" + cache + "#tag:" + tag }

func waitFor(done <-chan struct{}, limit time.Duration) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
	}
}
