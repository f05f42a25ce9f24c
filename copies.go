package larder

import (
	"math/rand/v2"
	"time"

	"github.com/larder/larder/internal/clock"
)

// item is a copy in process memory.
type item[V any] struct {
	value V
	// fetched is when the copy's fetch began. It is trusted for a share of MaxLag after that, or after the last heartbeat.
	fetched  clock.Time
	lagShare float32
	absent   bool
}

// result is what a flight gives its callers, who each copy the value.
type result[V any] struct {
	value V
	err   error // ErrNotFound itself for an absence
	// expires ends the life of the value or absence. It is zero if that is not to be cached.
	expires clock.Time
	size    int64
	// recheck has the copy checked against Redis after LocalTTL.
	recheck bool
}

func (r *result[V]) absent() bool { return r.err == ErrNotFound } //nolint:errorlint // Absences are never wrapped.

// minLagShare is the low end of the jitter on MaxLag. Without jitter,
// every copy in the fleet would lapse in the same instant when Redis goes away.
const minLagShare = 0.6

func share(d time.Duration, f float32) time.Duration { return time.Duration(float64(d) * float64(f)) }

// jitter shortens a lifetime by up to a fifth.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/5+1) }

// findCopy is the slow path of a local read, for copies that the tier's own checks do not vouch for.
// It ignores those whose fetch began no later than since.
func (c *Cache[K, V]) findCopy(key K, since clock.Time) (result[V], bool) {
	// heard is read first: a later heartbeat may follow the message that drops this very copy.
	heard := clock.Time(c.heard.Load())
	e := c.copies.Find(key)
	if e == nil {
		return result[V]{}, false
	}
	now, it := clock.Now(), &e.Item
	lag := share(time.Duration(c.maxLag.Load()), it.lagShare)
	if now >= e.Expires() || c.shelf != nil && (it.fetched <= since || now >= max(it.fetched, heard).Add(lag)) {
		return result[V]{}, false
	}
	c.copies.Touch(e)
	if it.absent {
		return result[V]{err: ErrNotFound}, true
	}
	return result[V]{value: e.Item.value}, true
}

// joinableSince returns how recently a flight must have begun for a new caller to share it.
func (c *Cache[K, V]) joinableSince(now clock.Time) clock.Time {
	oldest := now.Add(-time.Duration(c.maxLag.Load()))
	if c.shelf == nil || clock.Time(c.heard.Load()) > oldest {
		return 0
	}
	return oldest
}

// keep stores r as the key's copy. The caller holds the key's lock in the flight table.
func (c *Cache[K, V]) keep(key K, r *result[V], fetched clock.Time) {
	if r.expires == 0 || !c.opts.usesMemory() {
		return
	}
	if limit := c.opts.MaxLocalValueBytes; limit > 0 && r.size > limit {
		c.copies.Delete(key)
		return
	}
	it, size, expires := item[V]{value: r.value, fetched: fetched, absent: r.absent()}, r.size, r.expires
	if c.sizeKey != nil {
		size += c.sizeKey(key)
	}
	if c.shelf != nil {
		it.lagShare = minLagShare + (1-minLagShare)*rand.Float32()
	}
	if r.recheck {
		expires = min(expires, clock.Now().Add(jitter(c.opts.LocalTTL)))
	}
	fastUntil := expires
	if r.absent() {
		fastUntil = 0
	}
	c.copies.Put(key, it, size, fastUntil, expires, c.copies.Generation())
}

// weigh returns the bytes that v holds, if anything depends on that.
func (c *Cache[K, V]) weigh(v V) int64 {
	if c.sizeOf == nil {
		return 0
	}
	return max(0, c.sizeOf(v))
}

// own returns a value that shares nothing mutable with v.
func (c *Cache[K, V]) own(v V) (V, error) {
	if c.clone == nil {
		return v, nil
	}
	return c.clone(v)
}

// drop forgets the key's copy, and detaches its flights.
func (c *Cache[K, V]) drop(key K) {
	c.flights.Invalidate(key, func() { c.copies.Delete(key) })
}

// listener applies what the store hears.
type listener[K comparable, V any] struct{ c *Cache[K, V] }

// Drop ignores text that is no key of this build's type, since no copy can have it.
func (l listener[K, V]) Drop(text string) {
	if key, err := l.c.keys.Decode(text); err == nil {
		l.c.drop(key)
	}
}

// DropAll detaches first, so that no flight can store a copy behind the clearing.
func (l listener[K, V]) DropAll() {
	l.c.flights.InvalidateAll()
	l.c.copies.Clear()
}

func (l listener[K, V]) Wake(text string) {
	if key, err := l.c.keys.Decode(text); err == nil {
		l.c.flights.Wake(key)
	}
}

func (l listener[K, V]) Heard(sent clock.Time, maxLag time.Duration) {
	l.c.maxLag.Store(int64(maxLag))
	l.c.heard.Store(int64(sent))
	l.c.copies.SetHorizon(sent.Add(share(maxLag, minLagShare)))
}
