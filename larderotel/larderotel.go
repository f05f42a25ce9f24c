// Package larderotel reports Larder's metrics and traces to OpenTelemetry:
//
//	stop, err := larderotel.Instrument(store)
//
// A miss becomes a span under the caller's, with its steps and the loader's own spans below it.
// A local hit has no span, and does no more work. Nothing that is reported holds a key, a tag, a value or an error's text.
package larderotel

import (
	"errors"
	"fmt"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/metrics"
	"github.com/larder/larder/internal/observe"
	"github.com/larder/larder/redisstore"
)

const scope = "github.com/larder/larder/larderotel"

// Cache is a [*larder.Cache] of any key and value types.
type Cache interface {
	Stats() larder.Stats
	Observe(observe.Observer)
}

// Option changes what [Instrument] reports, or where.
type Option func(*config)

type config struct {
	meters  metric.MeterProvider
	tracers trace.TracerProvider
	others  []Cache
}

// WithMeterProvider replaces the global provider of meters.
func WithMeterProvider(p metric.MeterProvider) Option { return func(c *config) { c.meters = p } }

// WithTracerProvider replaces the global provider of tracers.
func WithTracerProvider(p trace.TracerProvider) Option { return func(c *config) { c.tracers = p } }

// WithCaches adds caches that have no store. One whose name is empty or taken is reported with a number, as in "product#2".
func WithCaches(caches ...Cache) Option {
	return func(c *config) { c.others = append(c.others, caches...) }
}

// Instrument reports the store and all its caches, later ones too, until stop is called.
// The store may be nil if [WithCaches] is given. Call stop before instrumenting the same store or cache again.
func Instrument(store *redisstore.Store, options ...Option) (stop func() error, err error) {
	c := config{meters: otel.GetMeterProvider(), tracers: otel.GetTracerProvider()}
	for _, option := range options {
		option(&c)
	}
	switch {
	case store == nil && len(c.others) == 0:
		return nil, errors.New("larderotel: the store is nil, and WithCaches gave no cache")
	case c.meters == nil || c.tracers == nil:
		return nil, errors.New("larderotel: a provider is nil; use a noop one to turn metrics or traces off")
	}

	source := metrics.NewSource(store, c.others)
	histograms, callback, err := register(c.meters.Meter(scope), source)
	if err != nil {
		return nil, fmt.Errorf("larderotel: %w", err)
	}
	tracer := c.tracers.Tracer(scope)
	if store != nil {
		store.Observe(&observer{tracer: tracer, histograms: histograms, identify: func(cache string) []attribute.KeyValue {
			if cache != "" {
				cache = source.FreeName(cache)
			}
			return identity(source.Prefix, cache)
		}})
	}
	for name, cache := range source.Others {
		cache.Observe(&observer{tracer: tracer, histograms: histograms, identify: func(string) []attribute.KeyValue {
			return identity(source.Prefix, name)
		}})
	}

	return sync.OnceValue(func() error {
		if store != nil {
			store.Observe(nil)
		}
		for _, cache := range source.Others {
			cache.Observe(nil)
		}
		return callback.Unregister()
	}), nil
}

// identity returns the attributes that say whose a metric or a span is. Either name may be empty.
func identity(prefix, cache string) (attributes []attribute.KeyValue) {
	if prefix != "" {
		attributes = append(attributes, attribute.String("larder.store.prefix", prefix))
	}
	if cache != "" {
		attributes = append(attributes, attribute.String("larder.cache.name", cache))
	}
	return attributes
}
