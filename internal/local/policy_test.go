package local

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
)

var policyNames = map[Policy]string{TinyLFU: "TinyLFU", LRU: "LRU", LFU: "LFU"}

// TestAgreesWithMap covers the default.
func TestOtherPoliciesAgreeWithMap(t *testing.T) {
	for _, policy := range []Policy{LRU, LFU} {
		t.Run(policyNames[policy], func(t *testing.T) {
			for c, keys := range map[Config]int{
				{0, 0, policy}:                         300,
				{1, 0, policy}:                         5,
				{2, 0, policy}:                         5,
				{10, 0, policy}:                        30,
				{0, 20_000, policy}:                    300,
				{40, 20_000, policy}:                   300,
				{splitAt + 500, 620 * splitAt, policy}: 6 * splitAt,
			} {
				synctest.Test(t, func(t *testing.T) {
					t.Logf("%+v", c)
					runModel(t, c, keys)
				})
			}
		})
	}
}

// Users send 90% of their reads to 500 hot keys, while an export reads twice the capacity.
func TestScanAndNewHotSet(t *testing.T) {
	for policy, want := range map[Policy]struct{ least, most, afterChange float64 }{
		TinyLFU: {89, 91, 85},
		LRU:     {64.8, 66.8, 63},
		LFU:     {89.3, 91, 85},
	} {
		t.Run(policyNames[policy], func(t *testing.T) {
			tier, rng := newTier(t, Config{MaxEntries: 1000, Policy: policy}), rand.New(rand.NewPCG(1, 2))
			hot, exported := 0, 0
			user := func(i int) bool {
				if i%2000 == 1999 {
					for range 2000 {
						exported--
						read(tier, exported, 0)
					}
				}
				if rng.IntN(10) == 0 {
					return read(tier, 1000+rng.IntN(50_000), 0)
				}
				return read(tier, hot+rng.IntN(500), 0)
			}
			before := percent(200_000, user)
			hot = 500
			percent(40_000, user)
			after := percent(10_000, user)
			t.Logf("hit %.1f%%, and %.1f%% after the hot set changed", before, after)
			if before < want.least || before > want.most || after < want.afterChange {
				t.Errorf("want %+v", want)
			}
		})
	}
}
