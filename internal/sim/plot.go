package sim

import (
	"image/color"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

// colors are from Okabe and Ito's palette for colour-blind readers, in the order of the policies.
var colors = []color.RGBA{
	{0, 114, 178, 255}, {0, 158, 115, 255}, {230, 159, 0, 255},
	{0, 0, 0, 255}, {213, 94, 0, 255}, {204, 121, 167, 255},
}

// SavePlot draws hit ratio by capacity, in the format that path's extension names.
func (r *Report) SavePlot(path string) error {
	p := plot.New()
	p.Title.Text = r.summary()
	p.X.Label.Text, p.Y.Label.Text = "Capacity ("+r.Unit+", log scale)", "Hit ratio (%)"
	p.X.Scale = plot.LogScale{}
	p.Legend.Top, p.Legend.ThumbnailWidth, p.Legend.Padding = true, 30, 4
	p.Legend.XOffs, p.Legend.YOffs, p.Title.Padding = -8, -4, 8
	p.Add(plotter.NewGrid())

	for i, curve := range r.Policies {
		points := make(plotter.XYs, len(r.Capacities))
		for j, capacity := range r.Capacities {
			points[j] = plotter.XY{X: float64(capacity), Y: 100 * curve.HitRatios[j]}
		}
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return err
		}
		line.Width, line.Color = 1.5, colors[i%len(colors)]
		marks.Radius, marks.Color, marks.Shape = 3, line.Color, plotutil.Shape(i)
		if curve.Name == optimumName {
			line.Dashes = []vg.Length{5, 3}
		}
		p.Add(line, marks)
		p.Legend.Add(curve.Name, line, marks)
	}

	// The legend gets a strip of its own, to the right of the curves.
	span := max(p.X.Max/p.X.Min, 2)
	p.X.Min, p.X.Max = p.X.Min/math.Pow(span, 0.03), p.X.Max*math.Pow(span, 0.24)
	p.Y.Min, p.Y.Max = 0, 10*math.Floor(p.Y.Max/10+1)
	var ticks plot.ConstantTicks
	labelled := 0.0
	for _, capacity := range r.Capacities {
		tick := plot.Tick{Value: float64(capacity)}
		if tick.Value > labelled*math.Pow(span, 0.09) { // or the labels would overlap
			tick.Label, labelled = r.amount(capacity), tick.Value
		}
		ticks = append(ticks, tick)
	}
	p.X.Tick.Marker = ticks
	p.Y.Tick.Marker = plot.TickerFunc(percentTicks)
	return p.Save(9*vg.Inch, 5.5*vg.Inch, path)
}

func percentTicks(_, most float64) (ticks []plot.Tick) {
	for percent := 0; percent <= min(100, int(most)); percent += 10 {
		ticks = append(ticks, plot.Tick{Value: float64(percent), Label: strconv.Itoa(percent)})
	}
	return ticks
}
