package larderotel

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/larder/larder/internal/metrics"
	"github.com/larder/larder/internal/observe"
)

// histograms are fed one duration at a time, since OpenTelemetry has no observable kind.
type histograms map[observe.Timing]metric.Float64Histogram

// instruments gathers what the tables need.
type instruments struct {
	meter       metric.Meter
	histograms  histograms
	observables []metric.Observable
	err         error
}

// register makes every instrument, and has the meter read the observable ones from the source.
func register(meter metric.Meter, source *metrics.Source[Cache]) (histograms, metric.Registration, error) {
	in := &instruments{meter: meter, histograms: histograms{}}
	ofStore, ofCache := add(in, metrics.OfStore), add(in, metrics.OfCache)
	if in.err != nil {
		return nil, nil, in.err
	}
	callback, err := meter.RegisterCallback(func(_ context.Context, out metric.Observer) error {
		store, caches := source.Read()
		if store != nil {
			report(out, ofStore, store, identity(source.Prefix, ""))
		}
		for i := range caches {
			report(out, ofCache, &caches[i], identity(source.Prefix, caches[i].Name))
		}
		return nil
	}, in.observables...)
	return in.histograms, callback, err
}

// observable is a metric with its instrument.
type observable[S any] struct {
	metrics.Metric[S]
	instrument metric.Observable
}

func add[S any](in *instruments, table []metrics.Metric[S]) (observables []observable[S]) {
	for _, m := range table {
		unit, help := metric.WithUnit(m.Unit), metric.WithDescription(m.Help)
		var instrument metric.Observable
		var err error
		switch m.Kind {
		case metrics.Counter:
			instrument, err = in.meter.Int64ObservableCounter(m.Name, unit, help)
		case metrics.Level:
			instrument, err = in.meter.Int64ObservableUpDownCounter(m.Name, unit, help)
		case metrics.Gauge:
			instrument, err = in.meter.Float64ObservableGauge(m.Name, unit, help)
		case metrics.Histogram:
			in.histograms[m.Timing], err = in.meter.Float64Histogram(m.Name, unit, help, bucketBounds())
		}
		if in.err = errors.Join(in.err, err); instrument != nil {
			in.observables = append(in.observables, instrument)
			observables = append(observables, observable[S]{m, instrument})
		}
	}
	return observables
}

func bucketBounds() metric.HistogramOption {
	seconds := make([]float64, len(observe.Bounds))
	for i, bound := range observe.Bounds {
		seconds[i] = bound.Seconds()
	}
	return metric.WithExplicitBucketBoundaries(seconds...)
}

func report[S any](out metric.Observer, observables []observable[S], stats *S, whose []attribute.KeyValue) {
	for _, o := range observables {
		for _, series := range o.Series {
			attributes := whose
			if o.Label != "" {
				attributes = append(slices.Clip(whose), attribute.String("larder."+o.Label, series.LabelValue))
			}
			if value, labels := series.Read(stats), metric.WithAttributes(attributes...); o.Kind == metrics.Gauge {
				out.ObserveFloat64(o.instrument.(metric.Float64Observable), value, labels)
			} else {
				out.ObserveInt64(o.instrument.(metric.Int64Observable), int64(value), labels)
			}
		}
	}
}
