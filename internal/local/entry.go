package local

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/larder/larder/internal/clock"
)

// Entry is one key's item. Key and Item never change: a Put makes a new Entry.
type Entry[K comparable, T any] struct {
	Key  K
	Item T

	until clock.Time
	gen   atomic.Uint32
	state atomic.Uint32 // hits that the policy has not seen yet, and above them the segment

	expires    clock.Time
	hash       uint32
	packedSize uint32
	prev, next *Entry[K, T] // guarded by the shard's mutex
}

const (
	hitBits = 4
	maxHits = 1<<hitBits - 1

	// Sizes from hugeSize up are kept in whole units of hugeUnit, so that 32 bits hold them.
	hugeSize = 1 << 31
	hugeUnit = 1 << 20
	maxSize  = (hugeSize - 1) * hugeUnit

	// indexBytes is an entry's mean share of the table, deadlines, sketch and ghosts.
	indexBytes = 28
)

// Expires returns the time after which the entry is reclaimed.
func (e *Entry[K, T]) Expires() clock.Time { return e.expires }

// Confirm stamps the entry with a generation, so that Hit returns it while that one lasts.
func (e *Entry[K, T]) Confirm(gen uint32) { e.gen.Store(gen) }

// noteHit saturates, so readers soon stop writing to a hot entry. A lost race loses one hit.
func (e *Entry[K, T]) noteHit() {
	if s := e.state.Load(); s&maxHits != maxHits {
		e.state.CompareAndSwap(s, s+1)
	}
}

func (e *Entry[K, T]) hits() uint32 { return e.state.Load() & maxHits }

func (e *Entry[K, T]) segment() segment { return segment(e.state.Load() >> hitBits) }

// setState may overwrite a hit noted meanwhile, which the policy can bear.
func (e *Entry[K, T]) setState(seg segment, hits uint32) {
	if s := uint32(seg)<<hitBits | hits; s != e.state.Load() {
		e.state.Store(s)
	}
}

func (e *Entry[K, T]) size() int64 {
	if e.packedSize < hugeSize {
		return int64(e.packedSize)
	}
	return int64(e.packedSize-hugeSize) * hugeUnit
}

func packSize(size int64) uint32 {
	if size < hugeSize {
		return uint32(size)
	}
	return hugeSize + uint32((min(size, maxSize)+hugeUnit-1)/hugeUnit)
}

// entryOverhead returns the bytes that the tier itself spends on an entry.
func entryOverhead[K comparable, T any]() int64 {
	// Growing a slice rounds up to the allocator's size class, as allocating an entry does.
	return int64(cap(slices.Grow([]byte(nil), int(unsafe.Sizeof(Entry[K, T]{}))))) + indexBytes
}
