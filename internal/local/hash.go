package local

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"reflect"
	"unsafe"
)

// A hash has 32 bits, so that an entry can afford to keep it. From the top, they choose
// the shard, the tag and the bucket.
const (
	shardBits  = 4
	shardShift = 32 - shardBits
	tagShift   = shardShift - 7
)

// hasher is seeded at random, because keys come from requests.
type hasher[K comparable] struct {
	secrets

	integer, string bool
	// pieces is set for a struct of strings and integers, which maphash would walk by reflection.
	pieces []piece
}

type secrets struct {
	seed maphash.Seed
	a, b uint64
}

func newHasher[K comparable]() hasher[K] {
	zero := reflect.Zero(reflect.TypeFor[K]())
	return hasher[K]{
		secrets: secrets{maphash.MakeSeed(), rand.Uint64(), rand.Uint64()}, //nolint:gosec // The runtime's ChaCha8, as for maphash.
		integer: zero.CanInt() || zero.CanUint(),
		string:  zero.Kind() == reflect.String,
		pieces:  piecesOf(zero.Type()),
	}
}

// isWord reports whether K is a 64-bit integer, which word hashes in a third of maphash's time.
func (h *hasher[K]) isWord(k K) bool { return unsafe.Sizeof(k) == 8 && h.integer }

// isString tests the size first, as isWord does, so that the compiler drops the case for most types.
func (h *hasher[K]) isString(k K) bool { return unsafe.Sizeof(k) == unsafe.Sizeof("") && h.string }

func asString[K any](k *K) string { return *(*string)(unsafe.Pointer(k)) } //nolint:gosec // isString has checked the type.

func (h *hasher[K]) word(k K) uint32 {
	x := *(*uint64)(unsafe.Pointer(&k)) //nolint:gosec // isWord has checked the type.
	return uint32(mix(mix(x^h.a, x^h.b), golden))
}

func (h *hasher[K]) hash(k K) uint32 {
	switch {
	case h.isWord(k):
		return h.word(k)
	case h.isString(k):
		return uint32(h.text(asString(&k), 0))
	case h.pieces != nil:
		return h.fields(h.pieces, unsafe.Pointer(&k)) //nolint:gosec // The pieces are K's own.
	}
	return uint32(maphash.Comparable(h.seed, k))
}

func (h *secrets) fields(pieces []piece, key unsafe.Pointer) uint32 {
	var sum uint64
	for _, p := range pieces {
		var x uint64
		switch field := unsafe.Add(key, p.offset); p.size {
		case 0:
			sum = h.text(*(*string)(field), sum)
			continue
		case 4:
			x = uint64(*(*uint32)(field))
		default:
			x = *(*uint64)(field)
		}
		sum = mix(mix(x^h.a, x^h.b^sum), golden)
	}
	return uint32(sum)
}

// text adds a string to a sum. One of up to 16 bytes is read as two words, which may overlap:
// the calls on the way to maphash's assembly cost more than that.
func (h *secrets) text(s string, sum uint64) uint64 {
	var x, y uint64
	switch n := len(s); {
	case n > 16:
		x = maphash.String(h.seed, s)
	case n >= 8:
		x, y = binary.LittleEndian.Uint64([]byte(s[:8])), binary.LittleEndian.Uint64([]byte(s[n-8:n]))
	case n >= 4:
		x, y = uint64(binary.LittleEndian.Uint32([]byte(s[:4]))), uint64(binary.LittleEndian.Uint32([]byte(s[n-4:n])))
	case n > 0:
		x = uint64(s[0]) | uint64(s[n/2])<<8 | uint64(s[n-1])<<16
	}
	return mix(mix(x^h.a, y^h.b^sum), golden^uint64(len(s))<<1)
}

func mix(x, y uint64) uint64 {
	hi, lo := bits.Mul64(x, y)
	return hi ^ lo
}

// piece is a field of a key: a string, or an integer of the given size.
type piece struct{ offset, size uintptr }

func piecesOf(t reflect.Type) (pieces []piece) {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for field := range t.Fields() {
		switch zero := reflect.Zero(field.Type); {
		case field.Name == "_":
		case zero.Kind() == reflect.String:
			pieces = append(pieces, piece{offset: field.Offset})
		case (zero.CanInt() || zero.CanUint()) && field.Type.Size() >= 4:
			pieces = append(pieces, piece{field.Offset, field.Type.Size()})
		default:
			return nil
		}
	}
	return pieces
}

const golden = 0x9e3779b97f4a7c15

// spread makes 64 mixed bits of a hash, whose top bits are the same throughout a shard.
func spread(hash uint32) uint64 {
	x := uint64(hash) * golden
	x = (x ^ x>>32) * golden
	return x ^ x>>32
}

// ceilPow2 returns the least power of two that is at least n, and at least 1.
func ceilPow2(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }
