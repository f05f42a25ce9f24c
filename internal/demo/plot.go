package demo

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// lineColors can be told apart by colour-blind readers, and show on white and on black.
var lineColors = []string{"#d55e00", "#2b8cd6"}

// plot is an incident's database load, laid out for plot.svg. Places are percentages, so that the plot
// fits any width while its text keeps its size, which a picture from a plotting library would not.
type plot struct {
	Name           string
	Ticks, Ceiling int // the extent of the lines' own coordinates: steps of time, and queries a second
	XAxis, YAxis   []label
	Lines          []line
	Limit          *label // the pool's rate, if it is in view
	Mark           *label
	MarkWidth      percent
}

type percent float64

func (p percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

type label struct {
	Text string
	At   percent
}

type line struct {
	Name, Color, Points string
	LegendAt            int // in pixels
}

func newPlot(incident IncidentResult, poolRate int) plot {
	const perSecond = int(time.Second / Tick)
	p := plot{Name: incident.Name, Ticks: max(1, int(incident.Length/Tick))}
	peak := 1
	for _, run := range incident.Runs {
		// Queries may go on after the last read was due. Their last step is only partly filled, and would look like a drop.
		p.Ticks, peak = max(p.Ticks, len(run.Timeline)-1), max(peak, run.PeakRate)
	}
	step := roundStep(peak)
	p.Ceiling = (peak/step + 1) * step
	across := func(d time.Duration) percent { return 100 * percent(d) / percent(time.Duration(p.Ticks)*Tick) }
	down := func(rate int) percent { return 100 - 100*percent(rate)/percent(p.Ceiling) }

	for rate := 0; rate <= p.Ceiling; rate += step {
		p.YAxis = append(p.YAxis, label{sprintf("%d", rate), down(rate)})
	}
	for tick := 0; tick <= p.Ticks; tick += roundStep(p.Ticks) {
		at := time.Duration(tick) * Tick
		p.XAxis = append(p.XAxis, label{fmt.Sprint(at.Seconds()), across(at)})
	}
	if poolRate < p.Ceiling {
		p.Limit = &label{"database's limit", down(poolRate)}
	}
	if mark := incident.Mark; mark.Label != "" {
		p.Mark, p.MarkWidth = &label{mark.Label, across(mark.At)}, across(mark.For)
	}
	for i, run := range incident.Runs {
		var points strings.Builder
		for tick := range p.Ticks {
			y := p.Ceiling // A timeline ends with its last query.
			if tick < len(run.Timeline) {
				y -= run.Timeline[tick] * perSecond
			}
			fmt.Fprintf(&points, " %d,%d %d,%d", tick, y, tick+1, y)
		}
		p.Lines = append(p.Lines, line{run.Contender, lineColors[i%len(lineColors)], points.String()[1:], 72 * i})
	}
	return p
}

// roundStep returns the least of 1, 2, 5, 10, 20, ... that covers extent in at most seven steps.
func roundStep(extent int) int {
	for i := 0; ; i++ {
		if step := []int{1, 2, 5}[i%3] * int(math.Pow10(i/3)); 7*step >= extent {
			return step
		}
	}
}
