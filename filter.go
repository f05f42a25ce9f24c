package larder

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"sync"
	"time"

	"github.com/bits-and-blooms/bloom/v3"

	"github.com/larder/larder/internal/clock"
)

const (
	filterErrorRate = 0.001
	// Between builds the source gets at least this much rest, and buildRest times the length of the last one.
	minBuildRest = time.Second
	buildRest    = 10
)

// filter knows which keys cannot exist: those that the user's list did not have, and that nobody has invalidated since.
//
// A key that is missing from the list was inserted after the build began, so its invalidation is heard after that too.
// Whatever may hide such an invalidation voids the filter, and the build under way.
type filter[K comparable, V any] struct {
	c      *Cache[K, V]
	seed   maphash.Seed
	tried  chan struct{} // closed when the first build has ended
	voided chan struct{}

	mu       sync.RWMutex       // guards the fields below
	keys     *bloom.BloomFilter // nil while it is not trusted
	began    clock.Time         // when the build of keys did
	building bool
	late     []uint64 // the hashes of keys invalidated during the build
}

func newFilter[K comparable, V any](c *Cache[K, V]) *filter[K, V] {
	return &filter[K, V]{c: c, seed: maphash.MakeSeed(), tried: make(chan struct{}), voided: make(chan struct{}, 1)}
}

func bytesOf(hash uint64) (b [8]byte) {
	binary.LittleEndian.PutUint64(b[:], hash)
	return b
}

// excludes reports whether the key is sure not to exist. The filter is trusted for as long as a copy would be.
func (f *filter[K, V]) excludes(key K, now, since clock.Time) bool {
	since = max(since, f.c.joinableSince(now), now.Add(-f.c.opts.KnownKeysMaxAge))
	b := bytesOf(maphash.Comparable(f.seed, key))
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.keys != nil && f.began > since && !f.c.closed() && !f.keys.Test(b[:])
}

func (f *filter[K, V]) add(key K) {
	hash := maphash.Comparable(f.seed, key)
	b := bytesOf(hash)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.keys != nil {
		f.keys.Add(b[:])
	}
	if f.building {
		f.late = append(f.late, hash)
	}
}

func (f *filter[K, V]) void() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.keys, f.building, f.late = nil, false, nil
	select {
	case f.voided <- struct{}{}:
	default:
	}
}

// maintain builds the filter again whenever it is void or getting old, until the cache closes.
func (f *filter[K, V]) maintain() {
	c, tried := f.c, sync.OnceFunc(func() { close(f.tried) })
	for rest := minBuildRest; !c.closed(); {
		began := clock.Now()
		err := f.build(began)
		tried()
		if err == nil {
			rest = minBuildRest
		} else if rest = min(2*rest, lastBackoff); !c.closed() {
			c.log.Warn("larder: KnownKeys failed; reads go on without a new filter", "error", err)
		}
		if !clock.Sleep(c.life, jitter(min(max(rest, buildRest*clock.Now().Sub(began)), c.opts.KnownKeysMaxAge/2))) {
			return
		}
		if err == nil {
			due := began.Add(jitter(share(c.opts.KnownKeysMaxAge, 0.8)))
			clock.SleepUnless(c.life, due.Sub(clock.Now()), f.voided)
		}
	}
}

func (f *filter[K, V]) build(began clock.Time) error {
	f.mu.Lock()
	f.building = true
	select {
	case <-f.voided:
	default:
	}
	f.mu.Unlock()

	var keys *bloom.BloomFilter
	put := func(hashes []uint64) {
		for _, hash := range hashes {
			b := bytesOf(hash)
			keys.Add(b[:])
		}
	}
	hashes, err := f.list()
	if err == nil {
		// The room to spare is for the keys that are inserted before the next build.
		keys = bloom.NewWithEstimates(uint(len(hashes)+len(hashes)/4+1024), filterErrorRate)
		put(hashes)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil && f.building {
		put(f.late)
		f.keys, f.began = keys, began
	}
	f.building, f.late = false, nil
	return err
}

func (f *filter[K, V]) list() (hashes []uint64, err error) {
	defer f.c.catchPanic(&err)
	ctx, cancel := context.WithTimeout(f.c.life, f.c.opts.KnownKeysMaxAge)
	defer cancel()
	for key, err := range f.c.opts.KnownKeys(ctx) {
		if err != nil || isClosed(ctx.Done()) {
			return nil, errors.Join(err, ctx.Err())
		}
		hashes = append(hashes, maphash.Comparable(f.seed, key))
	}
	return hashes, ctx.Err() // A list that was cut short may not say so.
}
