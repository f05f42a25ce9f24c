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
	Incidents []IncidentResult
}

// Fact is one line of the setup.
type Fact struct {
	Name, Text string
}

// IncidentResult holds one incident's runs, one for each contender.
type IncidentResult struct {
	Name  string
	Story string
	Runs  []Result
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

const legend = `queries   offered to the database pool: in all, per second in the busiest 100 ms,
          and the most that were running or waiting at once
p99       of shoppers' reads, counted from when each was due, so queueing shows
outdated  reads that began after a price change and its invalidation had returned,
          yet gave an older price; "by up to" is how long after
`

// WriteText writes the report for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	const row = "%-8s %-7s %7v %8v %7v %8v %9v %7v %9v %9v\n"
	var setup, stories, table, aftermath, notes strings.Builder
	for _, fact := range r.Setup {
		setup.WriteString(hang(fact.Name, fact.Text))
	}
	fmt.Fprintf(&table, row, "incident", "cache", "reads", "queries", "peak/s", "at once", "p99", "failed", "outdated", "by up to")
	for _, incident := range r.Incidents {
		stories.WriteString(hang(incident.Name, incident.Story))
		name := incident.Name
		for _, run := range incident.Runs {
			lag := "-"
			if run.Outdated > 0 {
				lag = millis(run.WorstLag)
			}
			table.WriteString(sprintf(row, name, run.Contender, run.Reads, run.Queries, run.PeakRate, run.PeakAtOnce,
				millis(run.P99), run.Failed, run.Outdated, lag))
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
