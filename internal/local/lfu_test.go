package local

import "testing"

func TestLFUEvictsTheLeastRead(t *testing.T) {
	tier := newTier(t, Config{MaxEntries: 4, Policy: LFU})
	for k, reads := range []int{9, 5, 2, 7} {
		for range reads {
			read(tier, k, 0)
		}
	}
	read(tier, 4, 0)
	for k := range 5 {
		if evicted := tier.Find(k) == nil; evicted != (k == 2) {
			t.Errorf("key %d evicted: %v; key 2 was read least", k, evicted)
		}
	}
}

func TestLFUForgetsOldBestSellers(t *testing.T) {
	const capacity = 100
	tier := newTier(t, Config{MaxEntries: capacity, Policy: LFU})
	percent(1000*capacity, func(i int) bool { return read(tier, i%capacity, 0) })
	next := func(i int) bool { return read(tier, capacity+i%(capacity/2), 0) }
	percent(30*capacity, next)
	if got := percent(capacity, next); got != 100 {
		t.Errorf("hit %.1f%% of the new best-sellers, which all fit", got)
	}
}
