//go:build unix

package chaos

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Result is what a run did and found.
type Result struct {
	Operations int
	Faults     map[string]int

	calls      string
	violations error
	usage      [][]Usage // of each long-lived worker, after each round
}

// FaultCount returns the number of faults of all kinds.
func (r *Result) FaultCount() (n int) {
	for _, count := range r.Faults {
		n += count
	}
	return n
}

// LeakRounds is how many rounds it takes to tell a leak from warming up.
const LeakRounds = 6

// gauge is something that must stay flat. It may grow by a quarter plus its margin, as pools and tables fill.
type gauge struct {
	name   string
	margin int
	of     func(Usage) int
}

var gauges = []gauge{
	{"goroutines", 10, func(u Usage) int { return u.Goroutines }},
	{"KiB of heap", 1024, func(u Usage) int { return u.HeapKiB }},
}

func (g gauge) series(usage []Usage) []int {
	values := make([]int, len(usage))
	for i, u := range usage {
		values[i] = g.of(u)
	}
	return values
}

// grew compares the lowest of the last third of the rounds with the highest of the first, since a leak never comes down.
func (g gauge) grew(values []int) bool {
	third := (len(values) + 2) / 3
	return len(values) >= LeakRounds && slices.Min(values[len(values)-third:]) > slices.Max(values[:third])*5/4+g.margin
}

// Err returns the promises that were broken, and what leaked.
func (r *Result) Err() error {
	err := r.violations
	for i, usage := range r.usage {
		for _, g := range gauges {
			if values := g.series(usage); g.grew(values) {
				err = errors.Join(err, fmt.Errorf("p%d leaks %s: %v", i+1, g.name, values))
			}
		}
	}
	return err
}

func (r *Result) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d operations\n%s%d faults\n", r.Operations, r.calls, r.FaultCount())
	for _, name := range slices.Sorted(maps.Keys(r.Faults)) {
		fmt.Fprintf(&b, "  %-30s%4d\n", name, r.Faults[name])
	}
	for _, g := range gauges {
		for i, usage := range r.usage {
			fmt.Fprintf(&b, "p%d, %s after each round: %v\n", i+1, g.name, g.series(usage))
		}
	}
	return b.String()
}
