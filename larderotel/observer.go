package larderotel

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/observe"
)

// observer turns what a store or a cache tells it into spans and timings.
type observer struct {
	tracer     trace.Tracer
	histograms histograms
	identify   func(cache string) []attribute.KeyValue
	labels     sync.Map // from a cache's name to its []metric.RecordOption, which cost a sort to make
}

func (o *observer) Timed(what observe.Timing, cache string, took time.Duration) {
	labels, ok := o.labels.Load(cache)
	if !ok {
		labels, _ = o.labels.LoadOrStore(cache, []metric.RecordOption{metric.WithAttributes(o.identify(cache)...)})
	}
	o.histograms[what].Record(context.Background(), took.Seconds(), labels.([]metric.RecordOption)...)
}

// Miss follows a caller that is not sampled too. Otherwise the loader's spans would be roots, and sampled anew.
func (o *observer) Miss(caller context.Context, cache string) observe.Span {
	if !trace.SpanContextFromContext(caller).IsValid() {
		return nil
	}
	return start(caller, o.tracer, "miss", trace.WithAttributes(o.identify(cache)...))
}

func (o *observer) Refresh(caller context.Context, cache string) observe.Span {
	options := []trace.SpanStartOption{trace.WithAttributes(o.identify(cache)...)}
	if link := trace.LinkFromContext(caller); link.SpanContext.IsValid() {
		options = append(options, trace.WithLinks(link))
	}
	if s := start(context.Background(), o.tracer, "refresh", options...); s.span.SpanContext().IsValid() {
		return s
	}
	return nil // No tracing is set up.
}

// span keeps nothing of the context that it began in, since its work is shared by other callers.
type span struct {
	tracer trace.Tracer
	span   trace.Span
}

func start(parent context.Context, tracer trace.Tracer, name string, options ...trace.SpanStartOption) *span {
	_, started := tracer.Start(parent, "larder."+name, options...)
	return &span{tracer, started}
}

func (s *span) Context() context.Context { return trace.ContextWithSpan(context.Background(), s.span) }

func (s *span) Child(step observe.Step, keys int) observe.Span {
	return start(s.Context(), s.tracer, string(step), trace.WithAttributes(attribute.Int("larder.key.count", keys)))
}

func (s *span) Link(other observe.Span) {
	if other, ok := other.(*span); ok {
		s.span.AddLink(trace.Link{SpanContext: other.span.SpanContext()})
	}
}

func (s *span) End(outcome string, err error) {
	s.span.SetAttributes(attribute.String("larder.outcome", outcome))
	if err != nil {
		kind := errorType(err)
		s.span.SetAttributes(attribute.String("error.type", kind))
		s.span.SetStatus(codes.Error, kind)
	}
	s.span.End()
}

// errorType stands in for an error's text, in which loaders, codecs and Redis all quote keys and values.
func errorType(err error) string {
	switch {
	case errors.Is(err, larder.ErrOverloaded):
		return "overloaded"
	case errors.Is(err, larder.ErrClosed):
		return "closed"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	case errors.Is(err, context.Canceled):
		return "canceled"
	}
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		err = cause
	}
	return fmt.Sprintf("%T", err)
}
