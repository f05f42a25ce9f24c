package history

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// examples is how many violations of each promise get a timeline.
	examples = 3
	// contextLines bounds the other events in a timeline, and likewise its notes.
	contextLines = 24
	// noteLead is how long before a violation's first event its notes begin.
	noteLead = time.Second
)

// Report is the result of a check.
type Report struct {
	// Broken counts the violations of each promise.
	Broken map[Promise]int
	// Lagging counts the reads that gave an old value while the promises allowed it.
	Lagging int

	counts     [kinds][outcomes]int
	from       [FromSource + 1]int
	stale      int
	violations []violation
	history    History
	rules      Rules
}

type violation struct {
	promise Promise
	why     string
	event   *Event
	causes  []*Event
}

func (k Kind) isOperation() bool { return k.reads() || k.invalidates() || k == Sync }

func (r *Report) count(e *Event) {
	r.counts[e.Kind][e.Outcome]++
	r.from[e.Flags&(FromMemory|FromRedis|FromSource)]++
	if e.Flags&Stale != 0 {
		r.stale++
	}
}

func (r *Report) violate(promise Promise, why string, e *Event, causes ...*Event) {
	if r.Broken[promise]++; r.Broken[promise] <= examples {
		causes = slices.DeleteFunc(slices.Clone(causes), func(e *Event) bool { return e == nil })
		r.violations = append(r.violations, violation{promise, why, e, causes})
	}
}

// Count returns the number of events of a kind.
func (r *Report) Count(kind Kind) (n int) {
	for _, count := range r.counts[kind] {
		n += count
	}
	return n
}

// Operations returns the number of reads, invalidations and Syncs. Each key of a batch is one.
func (r *Report) Operations() (n int) {
	for kind := range kinds {
		if kind.isOperation() {
			n += r.Count(kind)
		}
	}
	return n
}

// String counts the events of each kind, by outcome.
func (r *Report) String() string {
	var b strings.Builder
	for kind := Get; kind < kinds; kind++ {
		if kind == Accept || r.Count(kind) == 0 {
			continue
		}
		var others []string
		for outcome := OK + 1; outcome < outcomes; outcome++ {
			if n := r.counts[kind][outcome]; n > 0 {
				others = append(others, fmt.Sprintf("%d %v", n, outcome))
			}
		}
		fmt.Fprintln(&b, strings.TrimRight(fmt.Sprintf("  %-15v%9d  %s", kind, r.Count(kind), strings.Join(others, ", ")), " "))
	}
	fmt.Fprintf(&b, "  Of the Gets that asked for their Info: %d from memory, %d from Redis, %d from the source; %d stale.\n",
		r.from[FromMemory], r.from[FromRedis], r.from[FromSource], r.stale)
	fmt.Fprintf(&b, "  %d reads gave an old value while that was allowed.\n", r.Lagging)
	return b.String()
}

// Err returns nil if every promise was kept, and otherwise timelines of the first violations.
func (r *Report) Err() error {
	if len(r.violations) == 0 {
		return nil
	}
	var b strings.Builder
	for _, promise := range slices.Sorted(maps.Keys(r.Broken)) {
		fmt.Fprintf(&b, "promise broken: %s (%d times)\n", promise, r.Broken[promise])
	}
	for _, v := range r.violations {
		fmt.Fprintf(&b, "\n%s: %s\n%s", v.promise, v.why, r.timeline(v))
	}
	return errors.New(b.String())
}

// timeline shows the violation (!), the events that make it one (>), and the key's other events and the notes around them.
// Times are in milliseconds from the start of the violation.
func (r *Report) timeline(v violation) string {
	clock := func(t Time) string { return fmt.Sprintf("%+.3f", float64(t-v.event.Start)/1e6) }
	line := func(mark string, e *Event) Note {
		return Note{e.Start, fmt.Sprintf("%s %11s %11s  %s\n", mark, clock(e.Start), clock(e.End), r.rules.describe(e, clock))}
	}
	lines, first := []Note{line("!", v.event)}, cmp.Or(v.event.At, v.event.Start)
	for _, e := range v.causes {
		lines, first = append(lines, line(">", e)), min(first, e.Start)
	}

	var others, notes []Note
	for i := range r.history.Events {
		e := &r.history.Events[i]
		if e.End >= first && e.Start <= v.event.End && e != v.event && bearsOn(e, v.event) && !slices.Contains(v.causes, e) {
			others = append(others, line(" ", e))
		}
	}
	var previous string
	for _, note := range r.history.Notes {
		if note.At >= first.Add(-noteLead) && note.At <= v.event.End.Add(time.Millisecond) {
			if note.Text != previous {
				notes = append(notes, Note{note.At, fmt.Sprintf("  %11s %11s  -- %s\n", clock(note.At), "", note.Text)})
			}
			previous = note.Text
		}
	}
	lines = slices.Concat(lines, ends(others), ends(notes))
	slices.SortStableFunc(lines, func(a, b Note) int { return cmp.Compare(a.At, b.At) })

	text := fmt.Sprintf("  %11s %11s\n", "start, ms", "end, ms")
	for _, l := range lines {
		text += l.Text
	}
	return text
}

// bearsOn reports whether e helps to explain the violation. Of reads, those do that fetched the same value.
func bearsOn(e, violation *Event) bool {
	switch e.Kind {
	case 0, Sync, Delivered, Calm, Accept:
		return false
	case Clear:
		return e.Cache == violation.Cache
	case InvalidateTag:
		return e.Cache == violation.Cache && e.Tag == violation.Tag
	}
	return keyOf(e) == keyOf(violation) && (!e.Kind.reads() || e.At == violation.At && e.Flags&(FromRedis|FromSource) != 0)
}

func ends(lines []Note) []Note {
	if len(lines) <= contextLines {
		return lines
	}
	return slices.Concat(lines[:contextLines/2], lines[len(lines)-contextLines/2:])
}
