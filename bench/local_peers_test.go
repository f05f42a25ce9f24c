package bench

import (
	"cmp"
	"context"
	"flag"
	"hash/maphash"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/Yiling-J/theine-go"
	"github.com/dgraph-io/ristretto/v2"
	"github.com/maypok86/otter/v2"
	"github.com/maypok86/otter/v2/stats"
	"github.com/phuslu/lru"
	"github.com/puzpuzpuz/xsync/v4"

	"github.com/larder/larder"
	"github.com/larder/larder/redisstore"
)

const localTTL = time.Hour

var chosen = flag.String("contenders", "", "run only the caches whose names match this `regexp`")

type row struct{ ID int }

// theRow is every key's value, so that a cache's own work is all that is measured.
var theRow = &row{}

func loadRow[K any](context.Context, K) (*row, error) { return theRow, nil }

// setup is what a row of the table asks of each cache.
type setup struct {
	capacity int
	evicting bool
	loading  bool // a miss loads
	store    *redisstore.Store
	ctx      context.Context
}

// subject is an open cache. Each has a TTL and counters, and shares its values, except
// xsync.Map, which is a bare table and shows the floor.
type subject[K comparable] struct {
	get, set func(K) bool // set is nil if get loads
	len      func() int
	settle   func() // waits for upkeep that runs in the background; may be nil
}

func (s subject[K]) fill(keys []K) {
	add := s.set
	if add == nil {
		add = s.get
	}
	for chunk := range slices.Chunk(keys, batch) {
		for _, k := range chunk {
			add(k)
		}
		if s.settle != nil {
			s.settle()
		}
	}
}

type contender[K comparable] struct {
	name string
	open func(*testing.B, setup) subject[K]
}

func contenders[K comparable](s setup) []contender[K] {
	all := []contender[K]{{"larder", openLarder[K]}, {"otter", openOtter[K]}, {"phuslu", openPhuslu[K]}}
	if s.store == nil && s.ctx == nil { // Those concern only Larder, so two yardsticks will do.
		all = append(all, contender[K]{"theine", openTheine[K]}, contender[K]{"ristretto", openRistretto[K]})
		if !s.evicting {
			all = append(all, contender[K]{"xsync", openXsync[K]})
		}
	}
	names := regexp.MustCompile(*chosen)
	return slices.DeleteFunc(all, func(c contender[K]) bool { return !names.MatchString(c.name) })
}

func openLarder[K comparable](b *testing.B, s setup) subject[K] {
	b.Helper()
	opts := larder.Options[K, *row]{Name: "row", TTL: localTTL, MaxEntries: s.capacity, ShareValues: true}
	if s.loading {
		opts.Load = loadRow[K]
	}
	if s.store != nil {
		opts.Store = s.store
	}
	cache, err := larder.New(opts)
	check(b, err)
	b.Cleanup(func() { _ = cache.Close() })
	ctx := cmp.Or(s.ctx, context.Background())
	if s.store != nil {
		// Once the link is up, no copy is discarded for having come before it.
		check(b, s.store.Sync(ctx))
	}
	sub := subject[K]{
		get: func(k K) bool { _, err := cache.Get(ctx, k); return err == nil },
		len: func() int { return cache.Stats().Entries },
	}
	if !s.loading {
		sub.set = func(k K) bool { return cache.Set(ctx, k, theRow) == nil }
	}
	return sub
}

func openOtter[K comparable](b *testing.B, s setup) subject[K] {
	b.Helper()
	coarse := otter.NewCoarseClock(10 * time.Millisecond)
	cache := otter.Must(&otter.Options[K, *row]{
		MaximumSize:      s.capacity,
		ExpiryCalculator: otter.ExpiryWriting[K, *row](localTTL),
		StatsRecorder:    stats.NewCounter(),
		Clock:            coarse,
	})
	b.Cleanup(func() { cache.StopAllGoroutines(); coarse.Stop() })
	sub := subject[K]{
		get:    func(k K) bool { _, ok := cache.GetIfPresent(k); return ok },
		set:    func(k K) bool { cache.Set(k, theRow); return true },
		len:    cache.EstimatedSize,
		settle: cache.CleanUp,
	}
	if s.loading && s.evicting {
		ctx, loader := context.Background(), otter.Loader[K, *row](otter.LoaderFunc[K, *row](loadRow[K]))
		sub.get, sub.set = func(k K) bool { _, err := cache.Get(ctx, k, loader); return err == nil }, nil
	}
	return sub
}

func openPhuslu[K comparable](_ *testing.B, s setup) subject[K] {
	cache := lru.NewTTLCache[K, *row](s.capacity)
	sub := subject[K]{
		get: func(k K) bool { _, ok := cache.Get(k); return ok },
		set: func(k K) bool { cache.Set(k, theRow, localTTL); return true },
		len: cache.Len,
	}
	if s.loading && s.evicting {
		ctx := context.Background()
		load := func(context.Context, K) (*row, time.Duration, error) { return theRow, localTTL, nil }
		sub.get, sub.set = func(k K) bool { _, err, _ := cache.GetOrLoad(ctx, k, load); return err == nil }, nil
	}
	return sub
}

func openTheine[K comparable](b *testing.B, s setup) subject[K] {
	b.Helper()
	builder := theine.NewBuilder[K, *row](int64(s.capacity))
	if s.loading {
		ctx := context.Background()
		cache, err := builder.BuildWithLoader(func(context.Context, K) (theine.Loaded[*row], error) {
			return theine.Loaded[*row]{Value: theRow, Cost: 1, TTL: localTTL}, nil
		})
		check(b, err)
		b.Cleanup(cache.Close)
		return subject[K]{get: func(k K) bool { _, err := cache.Get(ctx, k); return err == nil }, settle: cache.Wait}
	}
	cache, err := builder.Build()
	check(b, err)
	b.Cleanup(cache.Close)
	return subject[K]{
		get:    func(k K) bool { _, ok := cache.Get(k); return ok },
		set:    func(k K) bool { return cache.SetWithTTL(k, theRow, 1, localTTL) },
		len:    cache.Len,
		settle: cache.Wait,
	}
}

// openRistretto hashes struct keys first, because ristretto takes none.
func openRistretto[K comparable](b *testing.B, s setup) subject[K] {
	b.Helper()
	switch any(*new(K)).(type) {
	case string:
		return any(ristrettoOf[string](b, s)).(subject[K])
	case uint64:
		return any(ristrettoOf[uint64](b, s)).(subject[K])
	}
	seed, hashed := maphash.MakeSeed(), ristrettoOf[uint64](b, s)
	return subject[K]{
		get:    func(k K) bool { return hashed.get(maphash.Comparable(seed, k)) },
		set:    func(k K) bool { return hashed.set(maphash.Comparable(seed, k)) },
		len:    hashed.len,
		settle: hashed.settle,
	}
}

func ristrettoOf[K string | uint64](b *testing.B, s setup) subject[K] {
	b.Helper()
	cache, err := ristretto.NewCache(&ristretto.Config[K, *row]{
		NumCounters:        10 * int64(s.capacity),
		MaxCost:            int64(s.capacity),
		BufferItems:        64,
		Metrics:            true,
		IgnoreInternalCost: true,
	})
	check(b, err)
	b.Cleanup(cache.Close)
	sub := subject[K]{
		get:    func(k K) bool { _, ok := cache.Get(k); return ok },
		set:    func(k K) bool { return cache.SetWithTTL(k, theRow, 1, localTTL) },
		len:    func() int { return int(cache.Metrics.KeysAdded() - cache.Metrics.KeysEvicted()) },
		settle: cache.Wait,
	}
	if s.loading { // It has no loader, so concurrent misses share nothing.
		sub.get = func(k K) bool {
			if _, ok := cache.Get(k); !ok {
				cache.SetWithTTL(k, theRow, 1, localTTL)
			}
			return true
		}
	}
	return sub
}

func openXsync[K comparable](b *testing.B, _ setup) subject[K] {
	b.Helper()
	table := xsync.NewMap[K, *row]()
	b.Cleanup(table.Clear)
	return subject[K]{
		get: func(k K) bool { _, ok := table.Load(k); return ok },
		set: func(k K) bool { table.Store(k, theRow); return true },
		len: table.Size,
	}
}
