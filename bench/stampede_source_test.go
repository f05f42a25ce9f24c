package bench

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/larder/larder"
)

// A value is the time at which its load ended, so that a read can tell whether it waited for that load.
type (
	stampCache   = larder.Cache[int, time.Duration]
	stampOptions = larder.Options[int, time.Duration]
)

var epoch = time.Now()

func stamp() time.Duration { return time.Since(epoch) }

type span struct{ began, ended time.Duration }

// source stands for the database. Each query takes loadTime, and is recorded.
type source struct {
	mu      sync.Mutex     // guards the fields below
	loads   map[int][]span // in the order of their ends
	queries int
}

func newSource() *source { return &source{loads: map[int][]span{}} }

func (s *source) loadMany(_ context.Context, keys []int) (map[int]time.Duration, error) {
	began := stamp()
	time.Sleep(loadTime)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queries++
	values, ended := make(map[int]time.Duration, len(keys)), stamp()
	for _, key := range keys {
		values[key] = ended
		s.loads[key] = append(s.loads[key], span{began, ended})
	}
	return values, nil
}

func (s *source) load(ctx context.Context, key int) (time.Duration, error) {
	values, err := s.loadMany(ctx, []int{key})
	return values[key], err
}

// tally sums up what a source was asked.
type tally struct {
	queries, loads int
	// reloads holds when each load but a key's first began, and ages how old the value before it then was. Both are sorted.
	// An age is negative if the two loads overlapped.
	reloads, ages []time.Duration
}

func (s *source) tally() tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := tally{queries: s.queries}
	for _, spans := range s.loads {
		t.loads += len(spans)
		for i, next := range spans[1:] {
			t.reloads = append(t.reloads, next.began)
			t.ages = append(t.ages, next.began-spans[i].ended)
		}
	}
	slices.Sort(t.reloads)
	slices.Sort(t.ages)
	return t
}

// duplicates counts the loads that came before any refresh could be due:
// a life is at least 80% of the TTL, and an early refresh leads by at most a quarter of it.
func (t tally) duplicates(ttl time.Duration) int {
	n, _ := slices.BinarySearch(t.ages, ttl*6/10)
	return n
}

// peak returns the most reloads that began within any one window.
func (t tally) peak(window time.Duration) (most int) {
	for i, began := range t.reloads {
		end, _ := slices.BinarySearch(t.reloads, began+window)
		most = max(most, end-i)
	}
	return most
}

// pace makes count calls, evenly over the period. The load is open-loop: each call has
// its own goroutine, so a slow one holds up no other. It is told when it was due.
func pace(count int, period time.Duration, call func(i int, due time.Duration)) {
	var running sync.WaitGroup
	start := stamp()
	for i := range count {
		due := start + period*time.Duration(i)/time.Duration(count)
		time.Sleep(due - stamp())
		running.Go(func() { call(i, due) })
	}
	running.Wait()
}

func percent[N int | int64 | uint64](part, whole N) float64 {
	return 100 * float64(part) / float64(whole)
}

func total(fleet []*stampCache, counter func(larder.Stats) uint64) (sum uint64) {
	for _, c := range fleet {
		sum += counter(c.Stats())
	}
	return sum
}

var numbered = keyFunc[int](func(i int) int { return i })
