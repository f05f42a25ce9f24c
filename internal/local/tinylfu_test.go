package local

import (
	"math/rand/v2"
	"testing"
)

// read reports whether k was present, and puts it if not.
func read(tier *Tier[int, int], k int, size int64) bool {
	if tier.Hit(k) != nil {
		return true
	}
	keep(tier, k, k, size)
	return false
}

// percent calls hit n times, and returns how often it reported true.
func percent(n int, hit func(i int) bool) float64 {
	hits := 0
	for i := range n {
		if hit(i) {
			hits++
		}
	}
	return 100 * float64(hits) / float64(n)
}

func TestWindowGrowsForRecency(t *testing.T) {
	tier, rng := newTier(t, Config{MaxEntries: 1000}), rand.New(rand.NewPCG(1, 2))
	reread := func(i int) bool {
		read(tier, i, 0)
		return read(tier, i-rng.IntN(400), 0)
	}
	if got := percent(20_000, reread); got < 80 {
		t.Errorf("hit %.1f%% of the keys that were read again soon, want 80%%", got)
	}
}

func TestKeepsMostOfALoop(t *testing.T) {
	const capacity = 400
	for _, length := range []int{capacity + 20, capacity + 40} {
		tier := newTier(t, Config{MaxEntries: capacity})
		loop := func(i int) bool { return read(tier, i%length, 0) }
		percent(40*length, loop)
		if got, want := percent(20*length, loop), 0.98*100*capacity/float64(length); got < want {
			t.Errorf("hit %.1f%% of a loop of %d, want %.1f%%; LRU gets none", got, length, want)
		}
	}
}

func TestPrefersSmallEntriesOfEqualPopularity(t *testing.T) {
	tier, rng := newTier(t, Config{MaxBytes: 200_000}), rand.New(rand.NewPCG(1, 2))
	small := func(int) bool {
		read(tier, -1-rng.IntN(500), 5000)
		return read(tier, rng.IntN(500), 100)
	}
	if got := percent(20_000, small); got < 85 {
		t.Errorf("hit %.1f%% of the small entries, which all fit", got)
	}
}

func TestPopularityOutlivesTheEntry(t *testing.T) {
	for name, remove := range map[string]func(*Tier[int, int]){
		"replaced": func(*Tier[int, int]) {},
		"deleted":  func(tier *Tier[int, int]) { tier.Delete(0) },
	} {
		tier := newTier(t, Config{MaxEntries: 100})
		for k := range 100 {
			read(tier, k, 0)
		}
		for range 10 {
			read(tier, 0, 0)
		}
		remove(tier)
		keep(tier, 0, 1, 0)
		if got := tier.layout.Load().shards[0].policy.popularity(tier.Find(0)); got < 11 {
			t.Errorf("a key read 11 times has popularity %d once %s", got, name)
		}
	}
}

func TestBurstInTheWindowIsNotPopularity(t *testing.T) {
	tier, rng := newTier(t, Config{MaxEntries: 1000}), rand.New(rand.NewPCG(1, 2))
	steady := func(i int) bool {
		for range 15 {
			read(tier, -1-i, 0)
		}
		return read(tier, rng.IntN(700), 0)
	}
	percent(10_000, steady)
	if got := percent(10_000, steady); got < 60 {
		t.Errorf("hit %.1f%% of the steady keys beside keys that are read in one burst, want 60%%; counting each read gets 45%%", got)
	}
}
