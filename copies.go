package larder

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/larder/larder/internal/clock"
	"github.com/larder/larder/internal/local"
)

const (
	// minLagShare is the low end of the jitter on MaxLag. Without jitter,
	// every copy in the fleet would lapse in the same instant when Redis goes away.
	minLagShare = 0.6
	// A copy that is read late in its LocalTTL is checked in the background, so that hot keys never wait for Redis.
	recheckShare = 0.9
	// Absences have a tier of their own, this many times smaller, so that they cannot crowd out values.
	absenceRatio = 10
)

type tier[K comparable, V any] = local.Tier[K, item[V]]

// item is a copy in process memory. Its times are packed into 16 bytes,
// as distances from the entry's Until, and are rounded to the safe side.
type item[V any] struct {
	value                       V
	fetchedAgo, loadedAgo, left float32
	took                        uint16 // the top half of a float32
	lagCut                      uint8  // in 255ths of the jitter on MaxLag
	flags                       uint8
}

const (
	recheckFlag = 1 << iota
	boundFlag
)

// result is what a flight or a copy gives its callers, who each copy the value.
type result[V any] struct {
	value V
	err   error // ErrNotFound itself for an absence
	life
	// fetched is when its fetch began. It is trusted for MaxLag after that, or after the last heartbeat.
	fetched clock.Time
	size    int64
	tags    *local.Tags // nil if no tag invalidation can cover it
	from    Origin
	// recheck has the copy checked against Redis after LocalTTL.
	recheck bool
}

func (r *result[V]) absent() bool { return isAbsence(r.err) }

func isAbsence(err error) bool { return err == ErrNotFound } //nolint:errorlint // Absences are never wrapped.

// localCopy is a copy, unpacked.
type localCopy[K comparable, V any] struct {
	result[V]
	tier         *tier[K, V]
	entry        *local.Entry[K, item[V]]
	generation   uint32
	trustedUntil clock.Time
	stale        bool
}

// findCopy is the slow path of a local read, for copies that the tier's own checks do not vouch for.
// It ignores those that are not known to have been current after since.
func (c *Cache[K, V]) findCopy(cp *localCopy[K, V], key K, since clock.Time) bool {
	cp.tier, cp.generation = c.copies, c.copies.Generation()
	// heard is read before the copy: a later heartbeat may follow the message that drops it.
	heard, gap := c.cover(key)
	if cp.entry = c.copies.Find(key); cp.entry == nil && c.absences != nil {
		cp.tier, cp.entry, cp.err = c.absences, c.absences.Find(key), ErrNotFound
	}
	if cp.entry == nil {
		return false
	}

	it, until := &cp.entry.Item, cp.entry.Until()
	cp.value, cp.from, cp.recheck = it.value, FromMemory, it.flags&recheckFlag != 0
	cp.fetched, cp.loaded = until-clock.Time(it.fetchedAgo), until-clock.Time(it.loadedAgo)
	cp.expires, cp.keepUntil = until+clock.Time(it.left), cp.entry.Expires()
	if it.flags&boundFlag != 0 {
		cp.bound = cp.keepUntil
	}
	cp.took = time.Duration(math.Float32frombits(uint32(it.took) << 16))
	if cp.tags = cp.entry.Tags(); c.outdated(&cp.result) {
		return false
	}
	if cp.trustedUntil = clock.Never; c.shelf == nil {
		return true
	}
	lag := share(c.hearing.MaxLag, 1-(1-minLagShare)*float64(it.lagCut)/math.MaxUint8)
	cp.trustedUntil = max(cp.fetched, heard).Add(lag)
	return cp.fetched > gap && max(cp.fetched, heard) > since
}

// cover returns when the last heartbeat on the key's link was sent. On a cluster it also returns when
// that link's last gap ended; elsewhere a gap discards every copy at once.
func (c *Cache[K, V]) cover(key K) (heard, gap clock.Time) {
	if !c.hearing.Sharded {
		return clock.Time(c.heard.Load()), 0
	}
	text, _ := c.keys.Encode(key) // A key that fails has no copy.
	return c.shelf.Cover(text)
}

// servable reports whether a read that began at now may be answered with the copy, and marks it if it is stale.
func (c *Cache[K, V]) servable(cp *localCopy[K, V], now clock.Time) bool {
	if now >= cp.trustedUntil {
		cp.stale = true
		return c.opts.StaleIfError > 0 && !c.hearing.Deaf && !cp.absent() && now < c.windowEnd(&cp.life, c.opts.StaleIfError)
	}
	cp.stale = now >= cp.expires
	return now < c.servableUntil(&cp.life) && now < c.recheckTime(&cp.result, 1)
}

// recheckTime returns when the given share of a copy's LocalTTL has passed.
func (c *Cache[K, V]) recheckTime(r *result[V], part float64) clock.Time {
	if !r.recheck {
		return clock.Never
	}
	return max(r.fetched, r.loaded).Add(share(c.opts.LocalTTL, part))
}

// joinableSince returns how recently a flight must have begun for a new caller to share it.
func (c *Cache[K, V]) joinableSince(now clock.Time) clock.Time {
	oldest := now.Add(-c.hearing.MaxLag)
	if c.shelf == nil || clock.Time(c.heard.Load()) > oldest {
		return 0
	}
	return oldest
}

// keep makes r the key's copy, or removes the copy if r is not to be cached.
// The caller holds the key's lock in the flight table.
func (c *Cache[K, V]) keep(key K, r *result[V]) {
	if limit := c.opts.MaxLocalValueBytes; r.expires == 0 || limit > 0 && r.size > limit || !c.opts.usesMemory() {
		c.deleteCopy(key)
		return
	}
	to, other := c.copies, c.absences
	if r.absent() {
		to, other = other, to
	}

	// Hits take the fast path until the copy may need a refresh.
	until, reclaim, generation := r.expires, r.keepUntil, to.Generation()
	if r.tags != nil && c.outdated(r) { // After the generation is read, so that a later invalidation changes that.
		c.deleteCopy(key)
		return
	}
	if r.took > 0 || c.ahead != nil {
		until = c.earlyFrom(&r.life)
	}
	if r.recheck {
		until = min(until, c.recheckTime(r, recheckShare*(1-rand.Float64()/5)))
		if r.keepUntil == r.expires && c.ahead == nil {
			reclaim = min(reclaim, c.recheckTime(r, 1))
		}
	}
	if c.hearing.Deaf {
		until = min(until, r.fetched.Add(share(c.hearing.MaxLag, minLagShare)))
	}
	if c.ahead != nil {
		generation = 0 // Its first read takes the slow path, which sets the timer.
	}

	it := item[V]{
		value: r.value, took: uint16(math.Float32bits(float32(r.took)) >> 16),
		loadedAgo: roundUp(until - r.loaded), left: -roundUp(until - r.expires),
	}
	if r.recheck {
		it.flags |= recheckFlag
	}
	if r.bound != 0 {
		it.flags |= boundFlag
	}
	if c.shelf != nil {
		it.fetchedAgo, it.lagCut = roundUp(until-r.fetched), uint8(rand.Uint32())
	}
	size := r.size
	if c.sizeKey != nil {
		size += c.sizeKey(key)
	}
	if other != nil {
		other.Delete(key)
	}
	if r.tags != nil {
		to.PutTagged(key, it, size, until, reclaim, generation, r.tags)
	} else {
		to.Put(key, it, size, until, reclaim, generation)
	}
}

func roundUp(d clock.Time) float32 {
	f := float32(d)
	if clock.Time(f) < d {
		return math.Nextafter32(f, math.MaxFloat32)
	}
	return f
}

// weigh returns the bytes that v holds, if anything depends on that.
func (c *Cache[K, V]) weigh(v V) int64 {
	if c.sizeOf == nil {
		return 0
	}
	return max(0, c.sizeOf(v))
}

func (c *Cache[K, V]) deleteCopy(key K) {
	c.copies.Delete(key)
	if c.absences != nil {
		c.absences.Delete(key)
	}
}
