package local

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
)

// churn grows and shrinks the tier through every resize, split and merge, with keys below zero.
func churn(tier *Tier[int, int]) {
	for range 2 {
		for k := range splitAt + 1000 {
			keep(tier, -1-k, 0, 0)
		}
		for k := range splitAt + 1000 {
			tier.Delete(-1 - k)
		}
	}
}

// during calls each step over and over on its own goroutine, until work returns.
func during(work func(), steps ...func(i int)) {
	var done atomic.Bool
	var wg sync.WaitGroup
	for _, step := range steps {
		wg.Go(func() {
			for i := 1; !done.Load(); i++ {
				step(i)
			}
		})
	}
	work()
	done.Store(true)
	wg.Wait()
}

func TestReadersSeeEveryFinishedWriteAcrossResizes(t *testing.T) {
	const steady, replaced, deleted = 100, 101, 102
	tier := newTier(t, Config{})
	for k := range replaced + 1 {
		keep(tier, k, 0, 0)
	}
	var finished atomic.Int64
	var hits atomic.Uint64
	write := func(i int) {
		keep(tier, replaced, i, 0)
		keep(tier, deleted, i, 0)
		tier.Delete(deleted)
		finished.Store(int64(i))
	}
	read := func(i int) {
		floor := int(finished.Load())
		if e := tier.Find(replaced); e == nil || e.Item < floor {
			t.Errorf("found %v after version %d was put", e, floor)
		}
		if e := tier.Find(deleted); e != nil && e.Item <= floor {
			t.Errorf("found version %d after %d was deleted", e.Item, floor)
		}
		if tier.Hit(i%steady) == nil {
			t.Errorf("missed key %d, which was never removed", i%steady)
		}
		hits.Add(1)
	}
	during(func() { churn(tier) }, write, read, read)
	checkStructure(t, tier)
	if got := tier.Stats().Hits; got != hits.Load() {
		t.Errorf("counted %d hits, want %d", got, hits.Load())
	}
}

func TestClearIsNotUndoneByASplit(t *testing.T) {
	tier := newTier(t, Config{})
	for range 2 {
		keep(tier, 0, 0, 0)
		cleared := false
		during(func() { churn(tier) }, func(int) {
			if !cleared && tier.layout.Load().entries.Load() >= splitAt-1 {
				tier.Clear()
				cleared = true
			}
		})
		if cleared == (tier.Find(0) != nil) {
			t.Fatalf("cleared: %v, but found %v", cleared, tier.Find(0))
		}
	}
}

func TestBoundsHoldAfterConcurrentWrites(t *testing.T) {
	for _, c := range []Config{{MaxEntries: 1}, {MaxEntries: splitAt + 100}, {MaxBytes: 200 * splitAt}} {
		tier := newTier(t, c)
		var wg sync.WaitGroup
		for seed := range uint64(4) {
			wg.Go(func() {
				rng := rand.New(rand.NewPCG(seed, 0))
				for i := range splitAt {
					k, size := rng.IntN(4*splitAt), rng.Int64N(100)
					if i == splitAt-100 {
						size = c.MaxBytes / 2
					}
					if tier.Hit(k) == nil {
						keep(tier, k, k, size)
					} else if i%4 == 0 {
						tier.Delete(k)
					}
				}
			})
		}
		wg.Wait()
		checkStructure(t, tier)
	}
}
