package demo

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Report is what the demo ran on and what it measured.
type Report struct {
	Setup     []Fact
	PoolRate  int // the most queries that the database can serve in a second
	Incidents []IncidentResult
}

// Fact is one line of the setup.
type Fact struct {
	Name, Text string
}

// IncidentResult holds one incident's runs, one for each contender.
type IncidentResult struct {
	Name   string
	Story  string
	Design string        // a sentence on how the contenders differ here
	Length time.Duration // of the measured part, as planned
	Mark   Mark
	Runs   []Result
}

// Mark is the moment or the stretch of an incident's trouble. It is zero if there is no such time.
type Mark struct {
	Label   string
	At, For time.Duration
}

// Result is the measured part of one run.
type Result struct {
	Contender string

	Queries    int   // offered to the pool, writes included
	Timeline   []int // queries offered in each Tick
	PeakRate   int   // queries a second in the busiest Tick
	PeakAtOnce int   // most queries running or waiting for a connection

	Reads  int
	Failed int           // reads that returned an error or timed out
	P99    time.Duration // of shoppers' reads, failed ones included, from when each was due

	// Outdated counts reads that began after a price change and its
	// invalidation had returned, yet gave an older price. WorstLag is the
	// longest time between such a return and such a beginning.
	Outdated int
	WorstLag time.Duration

	Aftermath *Aftermath // nil unless the incident is an outage

	Notes []string // anything that went wrong
}

// column is one of the figures that both forms of the report give for each run.
type column struct {
	heading string // in a terminal
	width   int
	Label   string // on a page
	value   func(Result) any
}

var columns = []column{
	{"reads", 7, "Reads", func(r Result) any { return r.Reads }},
	{"queries", 8, "Queries", func(r Result) any { return r.Queries }},
	{"peak/s", 7, "Peak queries a second", func(r Result) any { return r.PeakRate }},
	{"at once", 8, "Most queries at once", func(r Result) any { return r.PeakAtOnce }},
	{"p99", 9, "p99 read latency", func(r Result) any { return millis(r.P99) }},
	{"failed", 7, "Failed reads", func(r Result) any { return r.Failed }},
	{"outdated", 9, "Outdated reads", func(r Result) any { return r.Outdated }},
	{"by up to", 9, "Outdated by up to", func(r Result) any {
		if r.Outdated == 0 {
			return "-"
		}
		return millis(r.WorstLag)
	}},
}

// Of returns the column's figure for a run.
func (c column) Of(r Result) string { return sprintf("%v", c.value(r)) }

const legend = `queries   offered to the database pool: in all, per second in the busiest 100 ms,
          and the most that were running or waiting at once
p99       of shoppers' reads, counted from when each was due, so queueing shows
outdated  reads that began after a price change and its invalidation had returned,
          yet gave an older price; "by up to" is how long after
`

// WriteText writes the report for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	var setup, stories, table, aftermath, notes strings.Builder
	for _, fact := range r.Setup {
		setup.WriteString(hang(fact.Name, fact.Text))
	}
	table.WriteString(textRow("incident", "cache", func(c column) string { return c.heading }))
	for _, incident := range r.Incidents {
		stories.WriteString(hang(incident.Name, incident.Story))
		name := incident.Name
		for _, run := range incident.Runs {
			table.WriteString(textRow(name, run.Contender, func(c column) string { return c.Of(run) }))
			name = ""
			if run.Aftermath != nil {
				aftermath.WriteString(hang(incident.Name, run.Contender+": "+run.Aftermath.String()))
			}
			for _, note := range run.Notes {
				notes.WriteString(hang(incident.Name, run.Contender+": "+note))
			}
		}
	}
	sections := []string{setup.String(), stories.String(), table.String(), legend, aftermath.String(), notes.String()}
	sections = slices.DeleteFunc(sections, func(s string) bool { return s == "" })
	_, err := io.WriteString(w, strings.Join(sections, "\n"))
	return err
}

func textRow(incident, contender string, cell func(column) string) string {
	var row strings.Builder
	fmt.Fprintf(&row, "%-8s %-7s", incident, contender)
	for _, c := range columns {
		fmt.Fprintf(&row, " %*s", c.width, cell(c))
	}
	return row.String() + "\n"
}

// hang sets text beside its label, wrapped to the table's width.
func hang(label, text string) string {
	const indent, width = 9, 88
	var out strings.Builder
	line := fmt.Sprintf("%-*s", indent, label)
	for word := range strings.FieldsSeq(text) {
		if len(line) > indent && len(line)+1+len(word) > width {
			out.WriteString(line + "\n")
			line = strings.Repeat(" ", indent)
		}
		line += " " + word
	}
	return out.String() + line + "\n"
}

func millis(d time.Duration) string {
	ms := float64(d) / float64(time.Millisecond)
	if ms < 100 {
		return sprintf("%.1f ms", ms)
	}
	return sprintf("%.0f ms", ms)
}

// sprintf is fmt.Sprintf with thousands separators.
func sprintf(format string, args ...any) string {
	return message.NewPrinter(language.English).Sprintf(format, args...)
}
