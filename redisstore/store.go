// Package redisstore connects caches to Redis, where a fleet shares its values,
// leases and invalidations.
//
// Make one [Store] for each process, from the go-redis client that the service already has,
// and give it to every cache. It needs no change to the client's settings, and works with
// one server, Sentinel or Cluster. It only ever reads from primaries.
package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/observe"
	"github.com/larder/larder/internal/store"
	"github.com/larder/larder/internal/throttle"
)

// startWait bounds how long New waits for the links, and Close for their end.
const startWait = time.Second

// Store is a process's connection to the tier that its fleet shares. It is safe for concurrent use.
type Store struct {
	opts    Options
	id      string // tells this store's tokens from all others
	origin  string // does the same for its messages, and tells an operator which process it is
	channel string // on a cluster, each primary adds its name
	log     *throttle.Logger
	tokens  atomic.Uint64
	ctx     context.Context // ends when the store closes
	stop    context.CancelCauseFunc
	// background has the links and the cluster's discovery, which end with ctx.
	background sync.WaitGroup

	only    *seat    // nil on a cluster
	cluster *cluster // nil otherwise
	ledger  *ledger

	observer     observe.Hook
	latency, lag observe.Histogram
	gaps         atomic.Uint64

	mu      sync.RWMutex // guards the fields below, and is held while listeners run
	shelves map[string]*shelf
	heard   clock.Time // when the latest heartbeat to return was sent, on the link that is furthest behind
	// lastHeard is the latest that heard has been, or else when the store was made. A cluster's new primary sets heard back.
	lastHeard clock.Time
	closed    bool
}

// New returns a store that uses client, which stays the caller's to close, after the store.
//
// It waits up to a second for the link, and succeeds even if Redis is down: caches then read from
// their source until it is back. It fails if Redis answers, and refuses what the Mode needs.
func New(client redis.UniversalClient, opts Options) (*Store, error) {
	if err := errors.Join(checkClient(client), opts.check()); err != nil {
		return nil, fmt.Errorf("redisstore: %w", err)
	}
	s := &Store{opts: opts, id: rand.Text()[:16], log: throttle.New(opts.Logger, "prefix", opts.Prefix), shelves: map[string]*shelf{}}
	s.origin = originOf(s.id)
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.ledger, s.lastHeard = newLedger(s), clock.Now()
	s.latency = observe.Histogram{What: observe.RedisTime, Hook: &s.observer}
	s.lag = observe.Histogram{What: observe.InvalidationLag, Hook: &s.observer}

	// Copies made before a link is up are discarded when it comes up.
	ctx, cancel := context.WithTimeout(s.ctx, startWait)
	defer cancel()
	var err error
	if single, ok := client.(*redis.Client); ok {
		s.channel = s.names().Events(single.Options().DB)
		n := newNode(s, single)
		s.only = &seat{node: n, keeper: n, homeBit: 1}
		n.start()
		err = n.link.firstTry.wait(ctx)
	} else {
		s.channel = s.names().NodeEvents("")
		s.cluster = newCluster(s, client.(*redis.ClusterClient))
		err = s.cluster.start(ctx)
	}
	if errors.Is(err, errRefused) {
		_ = s.Close() // Nothing is owed yet.
		return nil, fmt.Errorf("redisstore: %w", err)
	}
	return s, nil
}

// Sync returns nil once this process has applied every invalidation that any process
// completed before the call. It takes one round trip, to every primary at once, which concurrent calls share.
func (s *Store) Sync(ctx context.Context) error {
	var err error
	switch {
	case s.ctx.Err() != nil:
		err = larder.ErrClosed
	case s.opts.Mode == TTLOnly:
		err = fmt.Errorf("%w in Mode TTLOnly, which has no link", errors.ErrUnsupported)
	case s.cluster != nil:
		err = s.cluster.sync(ctx)
	default:
		err = s.only.node.link.sync(ctx)
	}
	if err != nil {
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
	s.stop(larder.ErrClosed)
	// go-redis cannot be interrupted while it greets a frozen server, so a link may end later.
	ctx, ended := context.WithTimeout(context.Background(), startWait)
	go func() {
		s.background.Wait()
		ended()
	}()
	<-ctx.Done()
	return err
}

// Attach is how [larder.New] registers a cache. Programs do not call it.
func (s *Store) Attach(spec store.Spec) error {
	if s == nil {
		return errors.New("the store is nil")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	deaf := s.opts.Mode == TTLOnly
	switch {
	case s.closed:
		return fmt.Errorf("the store is closed: %w", larder.ErrClosed)
	case s.shelves[spec.Name] != nil:
		return errors.New("an open cache on this store has the same Name")
	case spec.KnownKeys && deaf:
		return errors.New("Options.KnownKeys needs a link to hear of new keys, and Mode TTLOnly has none")
	}
	s.shelves[spec.Name] = newShelf(s, spec)
	spec.Listener.Attached(s.shelves[spec.Name], store.Hearing{MaxLag: s.opts.MaxLag, Deaf: deaf, Sharded: s.cluster != nil})
	spec.Listener.(observed).Observe(s.observer.Get())
	if !deaf {
		spec.Listener.Heard(s.heard)
	}
	return nil
}

// nodes returns the primaries that have keys.
func (s *Store) nodes() []*node {
	if s.cluster == nil {
		return []*node{s.only.node}
	}
	return s.cluster.view.Load().owners
}

// seatOf returns where a key of Redis is, or nil if no primary is known to have it.
func (s *Store) seatOf(key string) *seat {
	if s.cluster == nil {
		return s.only
	}
	return s.cluster.view.Load().seats[format.SlotOf(key)]
}

func originOf(id string) string {
	host, _ := os.Hostname() // The id alone will do.
	return url.PathEscape(host) + "/" + strconv.Itoa(os.Getpid()) + "/" + id
}

// newToken returns text that no other request has, and that is a prefix of no other's.
func (s *Store) newToken() string {
	return s.id + strconv.FormatUint(s.tokens.Add(1), 36) + "."
}

func (s *Store) names() format.Names { return format.Names(s.opts.Prefix) }
