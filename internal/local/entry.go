package local

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/larder/larder/internal/clock"
)

// Entry is one key's item. Key and Item never change: a Put makes a new Entry.
//
// The order of the fields lets a hit, and likewise the policy, mostly read one cache line.
type Entry[K comparable, T any] struct {
	prev, next *Entry[K, T] // guarded by the shard's mutex
	hash       uint32
	// state holds, from the bottom: hits that the policy has not seen yet, the segment,
	// longBit, tagsBit, and the generation.
	state atomic.Uint32
	until clock.Time

	Key  K
	Item T
}

// longEntry is how an Entry is allocated if it has a size, or expires other than at its until.
// The rest are spared these 16 bytes.
type longEntry[K comparable, T any] struct {
	Entry[K, T]

	expires clock.Time
	size    int64 // with the tier's overhead
}

// taggedEntry is how an Entry is allocated if it has Tags.
type taggedEntry[K comparable, T any] struct {
	longEntry[K, T]

	tags *Tags
}

// Tags is what only some entries carry. The tier does not look at it.
type Tags struct {
	Hashes []uint64
	// Checked is the number of the latest tag invalidation that is known not to cover them.
	Checked atomic.Uint64
	// Marks identify the entry in Redis, and its lease, if writes there are tracked.
	Marks struct{ Entry, Lease uint64 }
}

const (
	hitBits    = 4
	maxHits    = 1<<hitBits - 1
	policyMask = 1<<8 - 1
	longBit    = 1 << 8
	tagsBit    = 1 << 9
	genShift   = 10
	maxGen     = 1<<(32-genShift) - 1

	// maxSize caps sizes, and hugeSize the least weight, so that sums and products of them fit.
	maxSize  = 1 << 51
	hugeSize = 1 << 31

	// indexBytes is an entry's mean share of the table, deadlines, sketch and ghosts.
	indexBytes = 28
)

// newEntry takes longOverhead from the caller, because it is slow to work out.
func newEntry[K comparable, T any](size, longOverhead int64, until, expires clock.Time, gen uint32) *Entry[K, T] {
	if size <= 0 && until == expires {
		e := &Entry[K, T]{until: until}
		e.state.Store(gen << genShift)
		return e
	}
	long := &longEntry[K, T]{expires: expires, size: min(max(size, 0), maxSize) + longOverhead}
	long.until = until
	long.state.Store(gen<<genShift | longBit)
	return &long.Entry
}

func newTaggedEntry[K comparable, T any](size, longOverhead int64, until, expires clock.Time, gen uint32, tags *Tags) *Entry[K, T] {
	const fixed = 16 + unsafe.Sizeof(Tags{})
	e := &taggedEntry[K, T]{tags: tags}
	e.until, e.expires = until, expires
	e.size = min(max(size, 0), maxSize) + longOverhead + int64(fixed) + 8*int64(len(tags.Hashes))
	e.state.Store(gen<<genShift | longBit | tagsBit)
	return &e.Entry
}

// Tags returns what PutTagged was given, or nil.
func (e *Entry[K, T]) Tags() *Tags {
	if e.state.Load()&tagsBit == 0 {
		return nil
	}
	return (*taggedEntry[K, T])(unsafe.Pointer(e)).tags //nolint:gosec // Only newTaggedEntry sets tagsBit.
}

// long returns the longEntry that e begins, or nil.
func (e *Entry[K, T]) long() *longEntry[K, T] {
	if e.state.Load()&longBit == 0 {
		return nil
	}
	return (*longEntry[K, T])(unsafe.Pointer(e)) //nolint:gosec // Only the constructors set longBit.
}

// Until returns the time from which Hit passes over the entry.
func (e *Entry[K, T]) Until() clock.Time { return e.until }

// Expires returns the time after which the entry is reclaimed.
func (e *Entry[K, T]) Expires() clock.Time {
	if long := e.long(); long != nil {
		return long.expires
	}
	return e.until
}

func (e *Entry[K, T]) size() int64 {
	if long := e.long(); long != nil {
		return long.size
	}
	const grain = 16 // of the allocator's small size classes
	return int64(unsafe.Sizeof(*e)+grain-1)&^(grain-1) + indexBytes
}

// Confirm stamps the entry with a generation, so that Hit returns it while that one lasts.
func (e *Entry[K, T]) Confirm(gen uint32) { e.setBits(maxGen<<genShift, gen<<genShift) }

// NoteUse makes the entry more popular, without counting a hit.
func (e *Entry[K, T]) NoteUse() { e.noteHit() }

// noteHit saturates, so readers soon stop writing to a hot entry. A lost race loses one hit.
func (e *Entry[K, T]) noteHit() {
	if s := e.state.Load(); s&maxHits != maxHits {
		e.state.CompareAndSwap(s, s+1)
	}
}

func (e *Entry[K, T]) hits() uint32 { return e.state.Load() & maxHits }

func (e *Entry[K, T]) segment() segment { return segment(e.state.Load() & policyMask >> hitBits) }

// setState may overwrite a hit noted meanwhile, which the policy can bear.
func (e *Entry[K, T]) setState(seg segment, hits uint32) {
	e.setBits(policyMask, uint32(seg)<<hitBits|hits)
}

func (e *Entry[K, T]) setBits(mask, bits uint32) {
	for {
		if s := e.state.Load(); s&mask == bits || e.state.CompareAndSwap(s, s&^mask|bits) {
			return
		}
	}
}

// longOverhead returns the bytes that the tier itself spends on a longEntry.
func longOverhead[K comparable, T any]() int64 {
	// Growing a slice rounds up to the allocator's size class, as allocating an entry does.
	return int64(cap(slices.Grow([]byte(nil), int(unsafe.Sizeof(longEntry[K, T]{}))))) + indexBytes
}
