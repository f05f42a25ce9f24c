package larder_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder/larder"
)

// table is a source that takes a second for any batch. Negative keys do not exist, and 13 fails.
type table struct {
	mu      sync.Mutex // guards batches
	batches [][]int
}

func (s *table) loadMany(_ context.Context, keys []int) (map[int]int, error) {
	s.mu.Lock()
	s.batches = append(s.batches, slices.Sorted(slices.Values(keys)))
	s.mu.Unlock()
	time.Sleep(time.Second)
	values := map[int]int{}
	var err error
	for _, key := range keys {
		if key == 13 {
			err = &larder.BatchError[int]{Failed: map[int]error{key: errDown}}
		} else if key >= 0 {
			values[key] = key * 10
		}
	}
	return values, err
}

// sizes returns those of the batches since the last call, smallest first.
func (s *table) sizes() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var sizes []int
	for _, batch := range s.batches {
		sizes = append(sizes, len(batch))
	}
	s.batches = nil
	slices.Sort(sizes)
	return fmt.Sprint(sizes)
}

func numbers(from, to int) (keys []int) {
	for key := from; key < to; key++ {
		keys = append(keys, key)
	}
	return keys
}

func TestBatchTellsAHitAnAbsenceAndAFailureApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s table
		c := open(t, larder.Options[int, int]{LoadMany: s.loadMany})
		equal(t, "a single read", get(t, c, 1), 10)

		values, err := c.GetMany(t.Context(), []int{1, 2, 2, -1, 13})
		equal(t, "values", fmt.Sprint(values), "map[1:10 2:20]")
		wantErr(t, err, errDown)
		wantErrText(t, err, `key "13"`)
		failure, _ := errors.AsType[*larder.BatchError[int]](err)
		equal(t, "failed keys", len(failure.Failed), 1)
		equal(t, "batches", fmt.Sprint(s.batches), "[[1] [-1 2 13]]")
	})
}

func TestNotFoundForAWholeBatchIsAnErrorAndNoAbsence(t *testing.T) {
	c := open(t, larder.Options[int, int]{LoadMany: func(context.Context, []int) (map[int]int, error) { return nil, larder.ErrNotFound }})
	_, err := c.GetMany(t.Context(), []int{1, 2})
	wantErrText(t, err, "leave absent keys out")
}

func TestOverlappingBatchesLoadEachKeyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s table
		c := open(t, larder.Options[int, int]{LoadMany: s.loadMany, MaxLoads: 1})
		var wg sync.WaitGroup
		for _, keys := range [][]int{{1, 2}, {2, 3}} {
			wg.Go(func() {
				if values, err := c.GetMany(t.Context(), keys); len(values) != 2 || err != nil {
					t.Error(values, err)
				}
			})
		}
		wg.Wait()
		equal(t, "keys loaded", c.Stats().Loads, 3)
	})
}

func TestLargeBatchIsSplitAndOverloadsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s table
		for _, opts := range []larder.Options[int, int]{
			{LoadMany: s.loadMany, MaxBatch: 400},
			{Load: func(_ context.Context, key int) (int, error) { time.Sleep(time.Millisecond); return key, nil }},
		} {
			opts.MaxLoads, opts.MaxQueuedLoads = 2, 1
			values, err := open(t, opts).GetMany(t.Context(), numbers(100, 1000))
			check(t, err)
			equal(t, "values", len(values), 900)
		}
		equal(t, "batches", s.sizes(), "[100 400 400]")
	})
}

func TestConcurrentMissesAndDueRefreshesAreGathered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s table
		c := open(t, larder.Options[int, int]{LoadMany: s.loadMany, TTL: time.Minute, StaleWhileRevalidate: time.Hour})
		start := time.Now()
		var calls []*call[int]
		for _, key := range numbers(100, 150) {
			calls = append(calls, startGet(t.Context(), c, key))
		}
		calls[0].get(t)
		equal(t, "the wait of the miss that came alone", time.Since(start), time.Second)
		calls[49].get(t)
		equal(t, "batches of misses", s.sizes(), "[1 49]")

		time.Sleep(time.Minute)
		for _, key := range numbers(100, 150) {
			get(t, c, key)
		}
		time.Sleep(2 * time.Second)
		equal(t, "batches of refreshes", s.sizes(), "[50]")
	})
}

func TestBatchLoaderMayReadAKeyOfItsOwnBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c *larder.Cache[int, int]
		c = open(t, larder.Options[int, int]{MaxLoads: 1, LoadMany: func(ctx context.Context, keys []int) (map[int]int, error) {
			depths := map[int]int{}
			for _, key := range keys {
				if depths[key] = 0; key > 0 {
					parent, err := c.Get(ctx, key-1)
					if err != nil {
						return nil, err
					}
					depths[key] = parent + 1
				}
			}
			return depths, nil
		}})
		values, err := c.GetMany(t.Context(), []int{3, 2, 1})
		check(t, err)
		equal(t, "values", fmt.Sprint(values), "map[1:1 2:2 3:3]")
	})
}

func TestWarmIsBoundedAndReportsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s table
		var progress [][2]int
		c := open(t, larder.Options[int, int]{LoadMany: s.loadMany, MaxBatch: 10, MaxLoads: 4, WarmProgress: func(done, failed int) {
			progress = append(progress, [2]int{done, failed})
		}})
		start := time.Now()
		err := c.Warm(t.Context(), slices.Values(numbers(-5, 55)))
		wantErr(t, err, errDown)
		wantErrText(t, err, "1 of 60 keys")
		equal(t, "time for six batches, two at once", time.Since(start), 3*time.Second)
		equal(t, "reports", len(progress), 6)
		equal(t, "the last", progress[5], [2]int{60, 1})
		equal(t, "entries", c.Stats().Entries, 54)

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		wantErr(t, c.Warm(ctx, slices.Values([]int{99})), context.Canceled)
	})
}

func TestFailureOfABatchNeverPassesForAbsence(t *testing.T) {
	inner := open(t, larder.Options[int, int]{LoadMany: func(context.Context, []int) (map[int]int, error) { return nil, errDown }})
	_, passedOn := inner.GetMany(t.Context(), []int{1})
	for _, failure := range []error{passedOn, errors.Join(&larder.BatchError[int]{Failed: map[int]error{1: errDown}}, errDown)} {
		c := open(t, larder.Options[int, int]{LoadMany: func(context.Context, []int) (map[int]int, error) { return map[int]int{}, failure }})
		_, err := c.GetMany(t.Context(), []int{1, 2})
		wantErrText(t, err, "2 of a batch's keys failed")
	}
}

func TestBatchLoaderThatNeedsItsOwnKeysFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c *larder.Cache[int, int]
		c = open(t, larder.Options[int, int]{LoadMany: func(ctx context.Context, keys []int) (map[int]int, error) { return c.GetMany(ctx, keys) }})
		_, err := c.GetMany(t.Context(), []int{1, 2})
		wantErrText(t, err, "its own key")
	})
}

func TestLentSlotGoesToTheKeyThatItWasLentFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := tree(t, 1)
		parent := startGet(t.Context(), c, "p/f")
		values, err := c.GetMany(t.Context(), []string{"x/p/f", "f"})
		check(t, err)
		equal(t, "values", parent.get(t)+values["x/p/f"], "ff")
	})
}

func TestLargeBatchIsNotHeldUpByOtherCallersMisses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s table
		c := open(t, larder.Options[int, int]{LoadMany: s.loadMany, MaxLoads: 1, MaxBatch: 1000})
		ctx, stop := context.WithCancel(t.Context())
		defer time.Sleep(time.Minute)
		defer stop()
		go func() {
			for key := 10_000; ctx.Err() == nil; key++ {
				go func() { _, _ = c.Get(ctx, key) }()
				time.Sleep(100 * time.Millisecond)
			}
		}()
		time.Sleep(time.Second / 2)
		bounded, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		_, err := c.GetMany(bounded, numbers(100, 1101))
		check(t, err)
	})
}
