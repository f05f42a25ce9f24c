package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/larder/larder"
	"github.com/larder/larder/larderotel"
	"github.com/larder/larder/larderprom"
	"github.com/larder/larder/redisstore"
)

type options = larder.Options[int64, product]

func tag(id int64, i int) string { return strconv.Itoa(i) + "/" + strconv.FormatInt(id%100, 10) }

// tagged gives each value n tags, each of which it shares with one value in a hundred.
func tagged(n int) tweak[product] {
	return func(o *options, _ *redisstore.Options) {
		o.Version = strconv.Itoa(n)
		o.Tags = func(id int64, _ product) []string {
			return mapped(span(0, n), func(i int64) string { return tag(id, int(i)) })
		}
	}
}

// flavour is Larder with other options, and perhaps telemetry. It has a prefix of its own, so that it shares nothing in Redis.
func flavour(name string, change tweak[product], instrument func(*redisstore.Store) (stop func() error, err error)) contender[product] {
	return contender[product]{name, name, func(s setup[product]) (*instance[product], error) {
		n, err := openNode(s, func(o *options, so *redisstore.Options) {
			so.Prefix = name
			if change != nil {
				change(o, so)
			}
		})
		if err != nil {
			return nil, err
		}
		in := n.instance()
		if instrument != nil {
			stop, err := instrument(n.store)
			if err != nil {
				n.close()
				return nil, err
			}
			in.close = func() { _ = stop(); n.close() }
		}
		return in, nil
	}}
}

func withPrometheus(store *redisstore.Store) (func() error, error) {
	registry := prometheus.NewRegistry()
	scrape := func() error { _, err := registry.Gather(); return err }
	return scrape, registry.Register(larderprom.NewCollector(store))
}

func withOTel(store *redisstore.Store) (func() error, error) {
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(tracetest.NewNoopExporter()))
	stop, err := larderotel.Instrument(store, larderotel.WithMeterProvider(meters), larderotel.WithTracerProvider(tracers))
	return func() error {
		return errors.Join(stop(), meters.Shutdown(context.Background()), tracers.Shutdown(context.Background()))
	}, err
}

// traced makes each read under a caller's span, without which larderotel starts none of its own.
func traced(name string, flags trace.TraceFlags) contender[product] {
	c := flavour(name, nil, withOTel)
	parent := trace.SpanFromContext(trace.ContextWithSpanContext(context.Background(),
		trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, TraceFlags: flags})))
	return contender[product]{name, name, func(s setup[product]) (*instance[product], error) {
		in, err := c.open(s)
		if err == nil {
			get := in.get
			in.get = func(ctx context.Context, id int64) (product, error) {
				return get(trace.ContextWithSpan(ctx, parent), id)
			}
		}
		return in, err
	}}
}

func flavours() []contender[product] {
	return []contender[product]{
		flavour("default", nil, nil),
		flavour("ShareValues", func(o *options, _ *redisstore.Options) { o.ShareValues = true }, nil),
		flavour("3-tags", tagged(3), nil),
		flavour("Tracking", func(_ *options, so *redisstore.Options) { so.Mode = redisstore.Tracking }, nil),
		flavour("larderprom", nil, withPrometheus),
		traced("larderotel-unsampled", 0),
		traced("larderotel-sampled", trace.FlagsSampled),
	}
}
