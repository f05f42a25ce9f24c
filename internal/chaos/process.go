//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/history"
	"github.com/larder/larder/redisstore"
)

type cacheID uint8

const (
	items    cacheID = iota // batches, tags, absences, and keys that are built from other keys
	pages                   // built from items
	users                   // nothing special, and long-lived, so that a lost invalidation stays visible
	private                 // LocalOnly
	news                    // short-lived, and refreshed in the background
	quotes                  // StaleIfError, with a source that fails
	sessions                // Set
	herds                   // used only while there are no faults
	cacheCount
)

var cacheRules = []history.CacheRules{
	items:    {Name: "items", TTL: time.Minute, NotFoundTTL: 2 * time.Second, MaxLoads: 4},
	pages:    {Name: "pages", TTL: time.Minute, MaxLoads: 4},
	users:    {Name: "users", TTL: time.Minute, MaxLoads: 4},
	private:  {Name: "private", TTL: time.Minute, MaxLoads: 4},
	news:     {Name: "news", TTL: 700 * time.Millisecond, StaleWhileRevalidate: 500 * time.Millisecond, MaxLoads: 4},
	quotes:   {Name: "quotes", TTL: time.Second, StaleIfError: time.Second, MaxLoads: 4},
	sessions: {Name: "sessions", TTL: 3 * time.Second},
	herds:    {Name: "herds", TTL: time.Hour, MaxLoads: 4},
}

// patience is how long anything may take that has to happen. It is far more than a loaded machine needs.
const patience = 20 * time.Second

var errSource = errors.New("the source is on fire")

// process is one member of the fleet. Its methods call Larder and record what happened.
type process struct {
	*world
	id      uint16
	store   *redisstore.Store
	timeout time.Duration // the store's
	caches  [cacheCount]*larder.Cache[uint32, value]
	// query runs in each load, after the source was read. It makes the load slow, or fails it.
	query func(cacheID) error
	// beforeParts, if set, runs in each load before it reads another value.
	beforeParts func()
	// setbacks counts the invalidations and Syncs that did not get through.
	setbacks atomic.Uint64
}

func newProcess(w *world, id uint16, client redis.UniversalClient, opts redisstore.Options, query func(cacheID) error) (*process, error) {
	opts.Logger = slog.New(slog.DiscardHandler)
	store, err := redisstore.New(client, opts)
	if err != nil {
		return nil, err
	}
	p := &process{world: w, id: id, store: store, timeout: opts.Timeout, query: query}
	for c := range cacheCount {
		if p.caches[c], err = larder.New(p.options(c, opts.Logger)); err != nil {
			return nil, errors.Join(err, p.close())
		}
	}
	return p, nil
}

func (p *process) options(c cacheID, logger *slog.Logger) larder.Options[uint32, value] {
	r := cacheRules[c]
	o := larder.Options[uint32, value]{
		Name: r.Name, Store: p.store, Logger: logger, TTL: r.TTL, NotFoundTTL: r.NotFoundTTL,
		StaleWhileRevalidate: r.StaleWhileRevalidate, StaleIfError: r.StaleIfError,
		// The cache calls Lifetime just after it begins a value's life, which gives the check of TTL an exact bound.
		Lifetime: func(key uint32, v value) time.Duration {
			p.accept(c, key, v)
			return math.MaxInt64
		},
	}
	if c == sessions {
		return o
	}
	o.MaxLoads, o.LoadTimeout = r.MaxLoads, patience
	o.Load = func(ctx context.Context, key uint32) (value, error) {
		values, err := p.load(ctx, c, []uint32{key})
		if _, found := values[key]; err == nil && !found {
			err = larder.ErrNotFound
		}
		return values[key], err
	}
	if c == items || c == news {
		o.LoadMany = func(ctx context.Context, keys []uint32) (map[uint32]value, error) { return p.load(ctx, c, keys) }
	}
	switch c {
	case items:
		o.Tags = func(_ uint32, v value) []string { return []string{fmt.Sprint(v.Tag)} }
	case users, herds:
		o.MaxEntries = keyCount * 3 / 4
	case private:
		o.Tiers = larder.LocalOnly
	case news:
		o.RefreshAhead = 0.2
	case quotes:
		o.SoftTimeout = 20 * time.Millisecond
	}
	return o
}

// load is every cache's loader. A cache cannot tell when in the call the source was read, so its values count from the start.
func (p *process) load(ctx context.Context, c cacheID, keys []uint32) (map[uint32]value, error) {
	at := history.Now()
	parts := make([]history.Time, len(keys))
	for i, key := range keys {
		if part, ok := partOf(c, key); ok {
			if p.beforeParts != nil {
				p.beforeParts()
			}
			v, err := p.get(ctx, items, part)
			if err != nil && !errors.Is(err, larder.ErrNotFound) {
				return nil, err
			}
			parts[i] = v.At
		}
	}

	e := p.begin(history.Load, c, 0)
	versions := make([]uint32, len(keys))
	for i, key := range keys {
		versions[i] = p.row(c, key).Load()
	}
	err := p.query(c)
	values := make(map[uint32]value, len(keys))
	for i, key := range keys {
		e.Key, e.At, e.Version = key, at, versions[i]
		switch {
		case err != nil:
			p.end(e, history.SourceFailed)
		case !exists(c, e.Version):
			p.end(e, history.Absent)
		default:
			v := newValue(c, key, e.Version, at)
			v.Part = parts[i]
			values[key] = v
			p.end(e, history.OK)
		}
		e.Flags = history.SameBatch
	}
	return values, err
}

func (p *process) close() (err error) {
	for _, cache := range p.caches {
		if cache != nil {
			err = errors.Join(err, cache.Close())
		}
	}
	return errors.Join(err, p.store.Close())
}
