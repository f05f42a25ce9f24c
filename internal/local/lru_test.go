package local

import (
	"container/list"
	"math"
	"math/rand/v2"
	"testing"
)

func TestLRUEvictsTheLeastRecentlyUsed(t *testing.T) {
	for name, use := range map[string]func(*Tier[int, int]){
		"read":    func(tier *Tier[int, int]) { tier.Hit(0) },
		"written": func(tier *Tier[int, int]) { keep(tier, 0, 0, 0) },
	} {
		for _, capacity := range []int{2, 3, 100} {
			tier := newTier(t, Config{MaxEntries: capacity, Policy: LRU})
			for k := range capacity {
				keep(tier, k, k, 0)
			}
			use(tier)
			keep(tier, capacity, 0, 0)
			if tier.Find(0) == nil || tier.Find(1) != nil {
				t.Errorf("of %d keys the first was %s, but the second was not the one evicted", capacity, name)
			}
		}
	}
}

func TestLRUIsCloseToExact(t *testing.T) {
	for _, capacity := range []int{50, 1000, splitAt + 1000} {
		tier := newTier(t, Config{MaxEntries: capacity, Policy: LRU})
		zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.01, 5, uint64(20*capacity))
		order, places, exactHits := list.New(), map[any]*list.Element{}, 0
		const reads = 100_000
		got := percent(reads, func(int) bool {
			k := int(zipf.Uint64())
			if place, ok := places[k]; ok {
				exactHits++
				order.MoveToBack(place)
			} else if places[k] = order.PushBack(k); order.Len() > capacity {
				delete(places, order.Remove(order.Front()))
			}
			return read(tier, k, 0)
		})
		if want := 100 * float64(exactHits) / reads; math.Abs(got-want) > 0.6 {
			t.Errorf("hit %.1f%% with room for %d; exact LRU hits %.1f%%", got, capacity, want)
		}
	}
}
