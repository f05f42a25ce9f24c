package sim

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// The units of a report's capacities.
const (
	unitEntries = "entries"
	unitBytes   = "bytes"
)

// Report holds a run's results. docs/sim.md describes its JSON.
type Report struct {
	Requests      int     `json:"requests"`
	Keys          int     `json:"keys"`
	Unit          string  `json:"unit"`
	AllKeys       int64   `json:"all_keys_capacity"`
	EntryOverhead int64   `json:"entry_overhead,omitempty"`
	MaxHitRatio   float64 `json:"max_hit_ratio"`
	Rate          int     `json:"rate,omitempty"`
	Capacities    []int64 `json:"capacities"`
	Policies      []Curve `json:"policies"`
}

// Curve holds one policy's results, in the order of the report's capacities.
type Curve struct {
	Name      string    `json:"name"`
	Hits      []int     `json:"hits"`
	HitRatios []float64 `json:"hit_ratios"`
}

func newReport(t *Traffic, capacities []int64, rate, policies int) *Report {
	r := &Report{
		Requests: len(t.requests), Keys: t.keys, Unit: unitEntries, AllKeys: t.total, EntryOverhead: t.overhead,
		MaxHitRatio: 1 - float64(t.keys)/float64(len(t.requests)),
		Rate:        rate, Capacities: capacities, Policies: make([]Curve, policies),
	}
	if t.sized() {
		r.Unit = unitBytes
	}
	return r
}

func (r *Report) amount(n int64) string {
	if r.Unit == unitBytes {
		return humanize.IBytes(uint64(n))
	}
	return humanize.Comma(n)
}

func (r *Report) summary() string {
	s := fmt.Sprintf("%s requests for %s keys", humanize.Comma(int64(r.Requests)), humanize.Comma(int64(r.Keys)))
	if r.Unit == unitBytes {
		s += ", " + r.amount(r.AllKeys) + " in all"
	}
	return s
}

// WriteText writes the hit ratios as a table, with a row for each capacity.
func (r *Report) WriteText(w io.Writer) error {
	var out strings.Builder
	fmt.Fprintf(&out, "%s. A cache that held them all would hit %.1f%%.\n\n", r.summary(), 100*r.MaxHitRatio)

	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "%s\tof all\t", r.Unit)
	for _, p := range r.Policies {
		fmt.Fprintf(table, "%s\t", p.Name)
	}
	for i, capacity := range r.Capacities {
		fmt.Fprintf(table, "\n%s\t%.1f%%\t", r.amount(capacity), 100*float64(capacity)/float64(r.AllKeys))
		for _, p := range r.Policies {
			fmt.Fprintf(table, "%.1f%%\t", 100*p.HitRatios[i])
		}
	}
	fmt.Fprintln(table)
	if err := table.Flush(); err != nil {
		return err
	}

	out.WriteString("\nTinyLFU, LRU and LFU are Larder's local tier, from empty, with no expiry.\n")
	if r.Unit == unitBytes {
		out.WriteString("The optimum (Belady) knows the future but ignores size, so a policy may pass it.\n")
		fmt.Fprintf(&out, "Each key takes its largest size in the trace, and %d bytes of overhead.\n", r.EntryOverhead)
	} else {
		out.WriteString("The optimum (Belady) knows the future: no policy can pass it.\n")
	}
	if r.Rate > 0 {
		fmt.Fprintf(&out, "Redis is modelled at %s requests a second (--rate).\n", humanize.Comma(int64(r.Rate)))
	} else {
		out.WriteString("Redis is modelled with the trace's own times.\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}
