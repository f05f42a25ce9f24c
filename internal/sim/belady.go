package sim

import "math/bits"

// nextUses returns, for each request, the next one for the same key, or 0.
func (t *Traffic) nextUses() []int32 {
	next, upcoming := make([]int32, len(t.requests)), make([]int32, t.keys)
	for i := len(next) - 1; i >= 0; i-- {
		key := t.requests[i]
		next[i], upcoming[key] = upcoming[key], int32(i)
	}
	return next
}

// belady evicts the key whose next use is furthest off, which may be the one
// just read. No policy has more hits, if all keys weigh the same.
type belady struct {
	*Traffic
	next           []int32
	capacity, free int64
	held           positions // the next use of each key held, and past hits
}

func newBelady(t *Traffic, capacity int64, next []int32) *belady {
	return &belady{t, next, capacity, capacity, newPositions(len(next))}
}

func (b *belady) read(i int) bool {
	hit, weight := b.held.has(i), b.weight(b.requests[i])
	if hit {
		b.free += weight
	}
	next := int(b.next[i])
	if next == 0 || weight > b.capacity {
		return hit
	}
	b.held.add(next)
	for b.free -= weight; b.free < 0; {
		b.free += b.weight(b.requests[b.held.removeLast()])
	}
	return hit
}

func (*belady) close() {}

// positions is a set of small integers. Level 0 has a bit for each, and every
// other level a bit for each word below that is not zero.
type positions [][]uint64

func newPositions(n int) (p positions) {
	for len(p) == 0 || n > 1 {
		n = (n + 63) / 64
		p = append(p, make([]uint64, n))
	}
	return p
}

func (p positions) has(i int) bool { return p[0][i/64]&(1<<(i%64)) != 0 }

func (p positions) add(i int) {
	for _, level := range p {
		level[i/64] |= 1 << (i % 64)
		i /= 64
	}
}

// removeLast removes and returns the largest member, which must exist.
func (p positions) removeLast() (last int) {
	for l := len(p) - 1; l >= 0; l-- {
		last = last*64 + bits.Len64(p[l][last]) - 1
	}
	i := last
	for _, level := range p {
		if level[i/64] &^= 1 << (i % 64); level[i/64] != 0 {
			break
		}
		i /= 64
	}
	return last
}
