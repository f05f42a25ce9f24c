package larder

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/larder/larder/internal/crew"
	"github.com/larder/larder/internal/flight"
	"github.com/larder/larder/internal/keys"
	"github.com/larder/larder/internal/local"
	"github.com/larder/larder/internal/observe"
	"github.com/larder/larder/internal/recent"
	"github.com/larder/larder/internal/store"
	"github.com/larder/larder/internal/throttle"
	"github.com/larder/larder/internal/value"
	"github.com/larder/larder/internal/watchdog"
)

// Cache answers reads from process memory, then Redis, then the source. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	copies *tier[K, V]
	clone  func(V) (V, error) // nil if values are shared, or need no deep copy

	opts     Options[K, V]
	keys     *keys.Codec[K]
	codec    Codec[V] // nil unless values go to Redis
	sizeKey  func(K) int64
	sizeOf   func(V) int64
	flights  *flight.Table[K, task[V]]
	crew     *crew.Crew[job[K, V]] // runs the flights that outlast a read of Redis
	watchdog *watchdog.Watchdog    // times loads out
	shelf    store.Shelf           // nil without a Store
	pace     pace
	log      *throttle.Logger

	absences     *tier[K, V] // nil unless they are cached
	absenceQuota quota
	filter       *filter[K, V] // nil without KnownKeys

	lookups              sync.Pool // of *[]lookup, for GetMany
	spareFlights         sync.Pool // of flights with errands
	woken                woken[K, V]
	misses, dueRefreshes gatherer[K, V]
	refreshes            atomic.Int32 // under way or waiting
	backoffs             *local.Tier[K, backoff]
	ahead                *ahead[K, V] // nil without RefreshAhead

	seed     maphash.Seed // hashes what tagLog and writeLog hold
	tagLog   recent.Log   // the tags invalidated of late
	writeLog recent.Log   // the keys invalidated of late, with ReplicaLag only

	heard   atomic.Int64 // a clock.Time: when the latest heartbeat to return was sent, on the link that is furthest behind
	hearing store.Hearing

	life       context.Context // ends on Close
	end        context.CancelCauseFunc
	closeOnce  sync.Once
	ready      context.Context // ends when the start-up work has; nil if there is none
	background sync.WaitGroup

	counters counters
	observer observe.Hook
}

// New returns a cache, or an error that names each bad option, or the field of K or V that it cannot handle.
//
// A key is a string, an integer, a bool, a byte array such as a UUID, a text marshaler, or a struct
// of those. Its parts may add up to 4,096 bytes.
func New[K comparable, V any](opts Options[K, V]) (*Cache[K, V], error) {
	c, err := newCache(opts)
	return c, wrapFor(opts.Name, err)
}

func newCache[K comparable, V any](opts Options[K, V]) (*Cache[K, V], error) {
	err := opts.check()
	if err != nil {
		return nil, err
	}
	opts.setDefaults()
	c := &Cache[K, V]{
		opts: opts,
		seed: maphash.MakeSeed(),
		log:  throttle.New(opts.Logger, "cache", opts.Name),
	}
	if c.keys, err = keys.New[K](); err != nil {
		return nil, err
	}
	if err := c.analyzeValues(); err != nil {
		return nil, err
	}
	c.makeTiers()
	c.counters.loadTime = observe.Histogram{What: observe.LoadTime, Cache: opts.Name, Hook: &c.observer}
	c.flights, c.spareFlights.New = flight.NewTable(c.wake), newRedisFlight[K, V]
	c.crew, c.watchdog = crew.New(c.run), watchdog.New(opts.LoadTimeout)
	c.misses.c, c.misses.window = c, missWindow
	c.dueRefreshes.c, c.dueRefreshes.window, c.dueRefreshes.patient = c, refreshWindow, true
	if opts.RefreshAhead > 0 {
		c.ahead = newAhead(c)
	}
	if opts.KnownKeys != nil {
		c.filter = newFilter(c)
	}
	c.life, c.end = context.WithCancelCause(context.Background())

	if opts.Store != nil {
		err = opts.Store.Attach(store.Spec{
			Name:          opts.Name,
			Schema:        c.schema(),
			Tagged:        opts.Tags != nil,
			MaxLife:       max(opts.TTL+opts.staleWindow(), opts.NotFoundTTL),
			MaxValueBytes: opts.MaxValueBytes,
			Listener:      listener[K, V]{c},
			KnownKeys:     opts.KnownKeys != nil,
		})
		if err != nil {
			return nil, fmt.Errorf("Options.Store: %w", err)
		}
		c.writeLog.AddAll() // It has heard of no write from before now.
	}
	c.startUp()
	return c, nil
}

func (c *Cache[K, V]) makeTiers() {
	bounds := local.Config{MaxEntries: c.opts.MaxEntries, MaxBytes: c.opts.MaxBytes, Policy: local.Policy(c.opts.Policy)}
	c.copies = local.New[K, item[V]](bounds)
	c.backoffs = local.New[K, backoff](local.Config{MaxEntries: maxBackoffs, Policy: local.LRU})
	if c.opts.NotFoundTTL > 0 {
		const fewest = 16
		if bounds.MaxEntries > 0 {
			bounds.MaxEntries = max(bounds.MaxEntries/absenceRatio, fewest)
		}
		bounds.MaxBytes = (bounds.MaxBytes + absenceRatio - 1) / absenceRatio
		c.absences = local.New[K, item[V]](bounds)
	}
}

// analyzeValues chooses how values are copied, encoded and weighed.
func (c *Cache[K, V]) analyzeValues() (err error) {
	o := &c.opts
	clone := o.Clone
	if cloner, ok := o.Codec.(interface{ Clone(V) V }); ok && clone == nil {
		clone = cloner.Clone
	}
	switch {
	case o.ShareValues:
	case clone != nil:
		c.clone = func(v V) (V, error) { return clone(v), nil }
	default:
		if c.clone, err = value.Copier[V](); err != nil {
			return err
		}
	}

	if o.usesRedis() {
		if c.codec = o.Codec; c.codec == nil {
			if c.codec, err = value.NewCodec[V](); err != nil {
				return err
			}
		}
	}

	if o.MaxBytes > 0 || o.MaxLocalValueBytes > 0 {
		if c.sizeKey, c.sizeOf = value.Sizer[K](), o.Size; c.sizeOf == nil {
			c.sizeOf = value.Sizer[V]()
		}
	}
	return nil
}

// schema is the same for two builds only if each can read the other's entries.
func (c *Cache[K, V]) schema() string {
	if c.codec == nil {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %t",
		c.keys.Shape(), value.Fingerprint[V](), c.codec.Name(), c.opts.Version, c.opts.Tags != nil))
	return hex.EncodeToString(sum[:8])
}

// Close cancels the cache's loads, gives up their leases and frees its memory.
// Calls that are waiting, and all later ones, return [ErrClosed].
// Undelivered invalidations stay with the Store, which goes on retrying them.
func (c *Cache[K, V]) Close() error {
	c.closeOnce.Do(func() {
		c.end(ErrClosed)
		c.watchdog.Close()
		c.background.Wait()
		if c.opts.WarmStart {
			c.shareHotKeys() // For the process that takes this one's place.
		}
		c.copies.Close()
		c.backoffs.Close()
		if c.absences != nil {
			c.absences.Close()
		}
		if c.ahead != nil {
			c.ahead.close()
		}
		c.flights.Close()
		c.crew.Close()
		if c.shelf != nil {
			c.shelf.Detach()
		}
	})
	return nil
}

func (c *Cache[K, V]) closed() bool { return c.life.Err() != nil }
