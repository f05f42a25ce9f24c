package local

import (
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
	seed    maphash.Seed
	secrets [2]uint64
	integer bool
	// pieces is set for a struct of strings and integers, which maphash would walk by reflection.
	pieces []piece
}

func newHasher[K comparable]() hasher[K] {
	zero := reflect.Zero(reflect.TypeFor[K]())
	return hasher[K]{
		seed:    maphash.MakeSeed(),
		secrets: [2]uint64{rand.Uint64(), rand.Uint64()}, //nolint:gosec // The runtime's ChaCha8, as for maphash.
		integer: zero.CanInt() || zero.CanUint(),
		pieces:  piecesOf(zero.Type()),
	}
}

// isWord reports whether K is a 64-bit integer, which word hashes in a third of maphash's time.
func (h *hasher[K]) isWord(k K) bool { return unsafe.Sizeof(k) == 8 && h.integer }

func (h *hasher[K]) word(k K) uint32 {
	x := *(*uint64)(unsafe.Pointer(&k)) //nolint:gosec // isWord has checked the type.
	hi, lo := bits.Mul64(x^h.secrets[0], x^h.secrets[1])
	hi, lo = bits.Mul64(hi^lo, golden)
	return uint32(hi ^ lo)
}

func (h *hasher[K]) hash(k K) uint32 {
	if h.isWord(k) {
		return h.word(k)
	}
	if h.pieces != nil {
		return hashPieces(h.pieces, unsafe.Pointer(&k), h.seed, &h.secrets)
	}
	return uint32(maphash.Comparable(h.seed, k))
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

func hashPieces(pieces []piece, key unsafe.Pointer, seed maphash.Seed, secrets *[2]uint64) uint32 {
	h := secrets[1]
	for _, p := range pieces {
		var x uint64
		switch field := unsafe.Add(key, p.offset); p.size {
		case 0:
			x = maphash.String(seed, *(*string)(field))
		case 4:
			x = uint64(*(*uint32)(field))
		default:
			x = *(*uint64)(field)
		}
		hi, lo := bits.Mul64(x^secrets[0], x^h)
		h = hi ^ lo
	}
	hi, lo := bits.Mul64(h, golden)
	return uint32(hi ^ lo)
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
