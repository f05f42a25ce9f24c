package local

import (
	"math/bits"
	"sync/atomic"

	"github.com/larder/larder/internal/clock"
)

const (
	slotsPerBucket = 7
	// maxLoad is the mean number of entries to a bucket at which a table is full.
	maxLoad = 5

	lowBits     = 0x0001010101010101 // of each slot's byte in meta
	highBits    = lowBits << 7
	passedShift = 56
	maxPassed   = 0xff
)

// bucket fills one cache line.
type bucket[K comparable, T any] struct {
	// meta has a byte for each slot: zero if it is free, else its entry's tag. The top
	// byte counts the entries that passed this bucket because it was full.
	meta  atomic.Uint64
	slots [slotsPerBucket]atomic.Pointer[Entry[K, T]]
}

// table is a hash table of fixed size, for any number of readers and one writer.
//
// An entry never changes slot, so a reader cannot miss one that stays. To resize, the
// writer publishes a copy and never touches the original again: a reader still in the
// original sees the state at the time of publishing, which lies within its call.
type table[K comparable, T any] struct {
	buckets   []bucket[K, T]
	deadlines deadlines // for the writer only
}

// newTable returns a table with room for n entries.
func newTable[K comparable, T any](n int) *table[K, T] {
	size := ceilPow2((n + maxLoad - 1) / maxLoad)
	return &table[K, T]{buckets: make([]bucket[K, T], size), deadlines: newDeadlines(size)}
}

func (t *table[K, T]) room() int { return len(t.buckets) * maxLoad }

func tagOf(hash uint32) uint64 { return uint64(hash>>tagShift)&0x7f | 0x80 }

// matches sets the high bit of each slot's byte that holds the tag, and rarely of another.
func matches(meta, tag uint64) uint64 {
	x := meta ^ tag*lowBits
	return (x - lowBits) &^ x & highBits
}

func firstSlot(marks uint64) int { return bits.TrailingZeros64(marks) >> 3 }

// guess returns the first entry that find would compare, which is usually the one it returns.
// If no tag matches, it returns whatever is in the first slot.
func (t *table[K, T]) guess(hash uint32) *Entry[K, T] {
	b := &t.buckets[int(hash)&(len(t.buckets)-1)]
	return b.slots[firstSlot(matches(b.meta.Load(), tagOf(hash)))&7].Load()
}

func (t *table[K, T]) find(k K, hash uint32) *Entry[K, T] {
	buckets, tag := t.buckets, tagOf(hash)
	mask := uint32(len(buckets) - 1)
	for i, step := hash, uint32(1); ; i, step = i+step, step+1 {
		b := &buckets[i&mask]
		meta := b.meta.Load()
		for m := matches(meta, tag); m != 0; m &= m - 1 {
			if e := b.slots[firstSlot(m)].Load(); e != nil && e.hash == hash && e.Key == k {
				return e
			}
		}
		if meta>>passedShift == 0 || step > mask {
			return nil
		}
	}
}

// insert adds an entry whose key is absent. The table must have room.
func (t *table[K, T]) insert(e *Entry[K, T]) {
	mask := uint32(len(t.buckets) - 1)
	for i, step := e.hash, uint32(1); ; i, step = i+step, step+1 {
		b := &t.buckets[i&mask]
		meta := b.meta.Load()
		if free := ^meta & highBits; free != 0 {
			slot := firstSlot(free)
			b.slots[slot].Store(e)
			b.meta.Store(meta | tagOf(e.hash)<<(8*slot))
			t.deadlines.lower(int(i&mask), e.Expires())
			return
		}
		if meta>>passedShift != maxPassed {
			b.meta.Store(meta + 1<<passedShift)
		}
	}
}

// replace puts e in the slot of old, which must be present. A nil e frees the slot.
func (t *table[K, T]) replace(old, e *Entry[K, T]) {
	mask, tag := uint32(len(t.buckets)-1), tagOf(old.hash)
	for i, step := old.hash, uint32(1); ; i, step = i+step, step+1 {
		b := &t.buckets[i&mask]
		meta := b.meta.Load()
		for m := matches(meta, tag); m != 0; m &= m - 1 {
			slot := firstSlot(m)
			if b.slots[slot].Load() != old {
				continue
			}
			b.slots[slot].Store(e)
			if e == nil {
				b.meta.Store(meta &^ (0xff << (8 * slot)))
			} else {
				t.deadlines.lower(int(i&mask), e.Expires())
			}
			return
		}
		// A count that reached its limit is no longer exact, and stays until the next resize.
		if e == nil && meta>>passedShift != maxPassed {
			b.meta.Store(meta - 1<<passedShift)
		}
	}
}

// resized returns a copy with room for n entries.
func (t *table[K, T]) resized(n int) *table[K, T] {
	next := newTable[K, T](n)
	eachIn(t.buckets, next.insert)
	return next
}

// expireGroup calls remove for each expired entry in the group with the earliest deadline.
func (t *table[K, T]) expireGroup(now clock.Time, remove func(*Entry[K, T])) {
	group, earliest := t.deadlines.earliestGroup(), clock.Never
	from := group * bucketsPerGroup
	eachIn(t.buckets[from:min(from+bucketsPerGroup, len(t.buckets))], func(e *Entry[K, T]) {
		if e.Expires() <= now {
			remove(e)
		} else {
			earliest = min(earliest, e.Expires())
		}
	})
	t.deadlines.set(group, earliest)
}

func eachIn[K comparable, T any](buckets []bucket[K, T], f func(*Entry[K, T])) {
	for i := range buckets {
		for slot := range slotsPerBucket {
			if e := buckets[i].slots[slot].Load(); e != nil {
				f(e)
			}
		}
	}
}
