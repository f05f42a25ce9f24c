// Package metrics says what is measured and under which names, so that larderprom and larderotel cannot disagree.
package metrics

import (
	"strings"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/observe"
)

// Kind is how a metric's values combine.
type Kind uint8

const (
	// Counter only rises.
	Counter Kind = iota
	// Level rises and falls, and may be added up over processes.
	Level
	// Gauge is a duration, and may not be added up.
	Gauge
	// Histogram counts durations.
	Histogram
)

// Units that are more than a count, as OpenTelemetry writes them.
const (
	Seconds = "s"
	Bytes   = "By"
)

// Metric is read from an S, which is the Stats of a cache or of a store.
type Metric[S any] struct {
	// Name and Unit are OpenTelemetry's.
	Name, Unit string
	Kind       Kind
	Help       string

	// Label tells the Series apart, if there are several.
	Label  string
	Series []Series[S]

	// A Histogram has these in place of Series.
	Timing  observe.Timing
	Latency func(*S) larder.Latency
}

// Series is one value of a metric.
type Series[S any] struct {
	LabelValue string
	// Read returns a number in the metric's unit.
	Read func(*S) float64
}

// PrometheusName follows OpenTelemetry's own translation, so a metric has one name however it reaches Prometheus.
func (m *Metric[S]) PrometheusName() string {
	name := strings.ReplaceAll(m.Name, ".", "_")
	switch m.Unit {
	case Seconds:
		name += "_seconds"
	case Bytes:
		name += "_bytes"
	}
	if m.Kind == Counter {
		name += "_total"
	}
	return name
}
