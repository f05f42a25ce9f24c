package main

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A row is one workload.
type row struct {
	name     string
	measures []measure
	rounds   int    // in place of -rounds
	skip     string // why it cannot run
	// enter prepares the row. It is called with Redis empty.
	enter func() ([]entrant, error)
}

// A measure is one of the figures that a row's turns give.
type measure struct {
	unit  string
	lower bool // is better
	goals []goal
}

// An entrant is a contender, a variant or a size. Its turn gives a figure for each of the row's measures.
type entrant struct {
	name string
	turn func() ([]float64, error)
}

// A result holds an entrant's turns, or the first failure among them.
type result struct {
	name  string
	turns [][]float64
	err   error
}

func (l *lab) play(r row) ([]result, error) {
	for _, s := range []*site{l.near, l.cluster} {
		if s != nil {
			if err := s.flush(); err != nil {
				return nil, err
			}
		}
	}
	entrants, err := r.enter()
	if err != nil {
		return nil, err
	}
	results := mapped(entrants, func(e entrant) result { return result{name: e.name} })
	for round := range cmp.Or(r.rounds, l.rounds) {
		for i := range entrants {
			i = (i + round) % len(entrants)
			e, res := entrants[i], &results[i]
			if res.err != nil {
				continue
			}
			runtime.GC() // nobody pays for another's garbage
			l.profiling = l.profiles != "" && !slices.Contains(columns[1:], e.name)
			var figures []float64
			figures, res.err = e.turn()
			res.turns = append(res.turns, figures)
		}
	}
	l.profiling = false
	return results, nil
}

func (r result) figures(m int) []float64 {
	return mapped(r.turns, func(turn []float64) float64 { return turn[m] })
}

func (r result) median(m int) float64 { return quantile(r.figures(m), 0.5) }

// quantile sorts values, and returns the least that has the share q of them at or below it.
func quantile[T cmp.Ordered](values []T, q float64) T {
	slices.Sort(values)
	return values[int(math.Ceil(q*float64(len(values))))-1]
}

const unlimited = time.Duration(math.MaxInt64)

// drive has callers share out the operations 0 to n-1, in order, until they run out or limit has passed.
// It returns how many were done. Each caller has a cancellable context of its own, as a request would.
func drive(callers, n int, limit time.Duration, op func(ctx context.Context, i int64) error) (int, error) {
	var next, done atomic.Int64
	var late atomic.Bool
	defer time.AfterFunc(limit, func() { late.Store(true) }).Stop()
	group, ctx := errgroup.WithContext(context.Background())
	for range callers {
		group.Go(func() error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			mine := int64(0)
			defer func() { done.Add(mine) }()
			for mine == 0 || !late.Load() {
				i := next.Add(1) - 1
				if i >= int64(n) {
					break
				}
				if err := op(ctx, i); err != nil {
					return err
				}
				mine++
			}
			return nil
		})
	}
	err := group.Wait()
	return int(done.Load()), err
}

// passes repeats a pass, which is given the time that is left, until a turn is nearly used up.
func (l *lab) passes(pass func(left time.Duration) (cost, error)) (total cost, err error) {
	for left := l.turn; left > l.turn/5 && err == nil; left = l.turn - time.Duration(total.wall*1e9) {
		var c cost
		c, err = pass(left)
		total.add(c)
	}
	return total, err
}

// span returns n ids from first on.
func span(first int64, n int) []int64 {
	ids := make([]int64, n)
	for i := range ids {
		ids[i] = first + int64(i)
	}
	return ids
}
