package main

import (
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
)

// A table prints its rows in one of two layouts.
type table struct {
	title, intro string
	layout       layout
	rows         []row
}

type layout struct {
	header []string
	// lines returns the cells after the row's name, for its measure m.
	lines func(r row, m int, results []result) [][]string
}

// keep drops the rows whose names do not match, and counts the rest.
func (t *table) keep(names *regexp.Regexp) int {
	t.rows = slices.DeleteFunc(t.rows, func(r row) bool { return !names.MatchString(r.name) })
	return len(t.rows)
}

// print plays the rows, prints each as it ends, and counts the failures.
func (t *table) print(out io.Writer, play func(row) ([]result, error)) (failures int) {
	if len(t.rows) == 0 {
		return 0
	}
	line := func(cells ...string) { fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | ")) }
	fmt.Fprintf(out, "\n## %s\n\n%s\n\n", t.title, t.intro)
	line(append([]string{"row", "unit"}, t.layout.header...)...)
	fmt.Fprintln(out, "|"+strings.Repeat("---|", 2+len(t.layout.header)))
	var notes []string
	failed := func(what string, err error) {
		failures++
		notes = append(notes, fmt.Sprintf("- %s failed: %s", what, strings.ReplaceAll(err.Error(), "\n", "; ")))
	}
	for _, r := range t.rows {
		if r.skip != "" {
			notes = append(notes, fmt.Sprintf("- %s was skipped: %s", r.name, r.skip))
			continue
		}
		results, err := play(r)
		if err != nil {
			failed(r.name, err)
			continue
		}
		for _, res := range results {
			if res.err != nil {
				failed(r.name+", "+res.name, res.err)
			}
		}
		for m, measure := range r.measures {
			for _, cells := range t.layout.lines(r, m, results) {
				line(append([]string{r.name, measure.unit}, cells...)...)
			}
		}
	}
	if len(notes) > 0 {
		fmt.Fprintf(out, "\n%s\n", strings.Join(notes, "\n"))
	}
	return failures
}

// sideBySide has a column for each contender.
var sideBySide = layout{
	header: append(slices.Clone(columns), "Larder ÷ best peer", "target"),
	lines: func(r row, m int, results []result) [][]string {
		cells := slices.Repeat([]string{"–"}, len(columns))
		medians := map[string]float64{}
		for _, res := range results {
			cells[slices.Index(columns, res.name)] = res.cell(m)
			if res.err == nil {
				medians[res.name] = res.median(m)
			}
		}
		measure := r.measures[m]
		ratio := "–"
		if own, ok := medians[larderName]; ok {
			if best := measure.best(medians); best != "" {
				ratio = fmt.Sprintf("%.2f (%s)", own/medians[best], best)
			}
		}
		verdicts := mapped(measure.goals, func(g goal) string { return g.verdict(measure, medians) })
		return [][]string{append(cells, ratio, strings.Join(verdicts, "; "))}
	},
}

// stacked has a line for each entrant, and divides its figure by that of the entrant that base picks.
func stacked(entrants, ratio string, base func(i int) int) layout {
	return layout{[]string{entrants, "median", ratio}, func(_ row, m int, results []result) (lines [][]string) {
		for i, res := range results {
			ratio := ""
			if i > 0 && res.err == nil && results[base(i)].err == nil {
				ratio = fmt.Sprintf("%.2f", res.median(m)/results[base(i)].median(m))
			}
			lines = append(lines, []string{res.name, res.cell(m), ratio})
		}
		return lines
	}}
}

func (r result) cell(m int) string {
	if r.err != nil {
		return "failed"
	}
	figures, median := r.figures(m), r.median(m)
	if len(figures) == 1 || median == 0 {
		return number(median)
	}
	return fmt.Sprintf("%s ±%.0f%%", number(median), 50*(slices.Max(figures)-slices.Min(figures))/median)
}

func number(x float64) string {
	switch {
	case x >= 1e6:
		return fmt.Sprintf("%.2fM", x/1e6)
	case x >= 1e4:
		return fmt.Sprintf("%.1fk", x/1e3)
	case x >= 100:
		return fmt.Sprint(math.Round(x))
	}
	return fmt.Sprintf("%.3g", x)
}

// best names the peer with the best median, if any has one.
func (m measure) best(medians map[string]float64) (best string) {
	for _, name := range columns {
		x, ok := medians[name]
		if ok && name != larderName && name != ceilingName && (best == "" || (x < medians[best]) == m.lower) {
			best = name
		}
	}
	return best
}

// A goal bounds Larder's median, or its ratio to another contender's, on the side that the measure prefers.
type goal struct {
	bound  float64
	of     string // a contender, bestPeer, or nothing
	strict bool   // the bound itself is not enough
}

const bestPeer = "best peer"

func (g goal) verdict(m measure, medians map[string]float64) string {
	got, measured := medians[larderName]
	sign, met := "≥", false
	want := number(g.bound)
	if g.of != "" {
		name := g.of
		if name == bestPeer {
			name = m.best(medians)
		}
		other, ok := medians[name]
		got, measured, want = got/other, measured && ok, want+"× "+g.of
	}
	switch {
	case m.lower && g.strict:
		sign, met = "<", got < g.bound
	case m.lower:
		sign, met = "≤", got <= g.bound
	case g.strict:
		sign, met = ">", got > g.bound
	default:
		met = got >= g.bound
	}
	switch {
	case !measured:
		return fmt.Sprintf("%s %s: not measured", sign, want)
	case met:
		return fmt.Sprintf("%s %s: met (%s)", sign, want, number(got))
	}
	return fmt.Sprintf("%s %s: **missed** (%s)", sign, want, number(got))
}
