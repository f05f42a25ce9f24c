package local

import (
	"fmt"
	"strings"
	"testing"
)

func TestEveryByteOfAStringCounts(t *testing.T) {
	h := newHasher[string]()
	for n := range 40 {
		plain := strings.Repeat("\x00", n)
		sum := h.text(plain, 0)
		if sum == h.text(plain+"\x00", 0) {
			t.Errorf("%d and %d zero bytes hash alike", n, n+1)
		}
		for i := range n {
			if sum == h.text(plain[:i]+"x"+plain[i+1:], 0) {
				t.Errorf("byte %d of %d is ignored", i, n)
			}
		}
	}
}

func TestSimilarKeysSpreadEvenly(t *testing.T) {
	type pair struct {
		A, B string
		N    int32
	}
	checkSpread(t, func(i int) string { return fmt.Sprint(i) })
	checkSpread(t, func(i int) string { return fmt.Sprintf("product:%08d", i) })
	checkSpread(t, func(i int) uint64 { return uint64(i) << 32 })
	checkSpread(t, func(i int) pair { return pair{fmt.Sprint(i % 64), fmt.Sprint(i / 64 % 64), int32(i / 4096)} })
}

// checkSpread allows twice the mean, which is 16 standard deviations.
func checkSpread[K comparable](t *testing.T, key func(int) K) {
	t.Helper()
	const mean = 256
	h := newHasher[K]()
	var top, bottom [256]int
	for i := range mean * len(top) {
		hash := h.hash(key(i))
		top[hash>>24]++
		bottom[uint8(hash)]++
	}
	for i := range top {
		if n := max(top[i], bottom[i]); n > 2*mean {
			t.Fatalf("keys like %v: %d share a byte of their hash, where the mean is %d", key(1), n, mean)
		}
	}
}
