package larderotel_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	mt "github.com/larder/larder/internal/metrics/metricstest"
	"github.com/larder/larder/larderotel"
	"github.com/larder/larder/redisstore"
)

// watcher is the real SDK, recording in memory.
type watcher struct {
	reader *sdkmetric.ManualReader
	spans  *tracetest.SpanRecorder
	tracer trace.Tracer
	stop   func() error
}

func watch(t *testing.T, store *redisstore.Store, caches ...larderotel.Cache) *watcher {
	w := &watcher{reader: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(w.spans))
	stop, err := larderotel.Instrument(store, larderotel.WithCaches(caches...), larderotel.WithTracerProvider(tracers),
		larderotel.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(w.reader))))
	mt.Check(t, err)
	w.tracer, w.stop = tracers.Tracer("test"), stop
	t.Cleanup(func() { mt.Check(t, stop()) })
	return w
}

// request begins a caller's span.
func (w *watcher) request(t *testing.T, name string) (context.Context, trace.Span) {
	return w.tracer.Start(t.Context(), name)
}

// query stands for a database driver's span.
func (w *watcher) query(ctx context.Context) {
	_, span := w.tracer.Start(ctx, "query")
	span.End()
}

// want compares the trace that has the named root, written as name:outcome*keys!error->link(children).
// It also checks that Larder's spans have ended, and that no span shows a secret.
func (w *watcher) want(t *testing.T, root, want string) {
	t.Helper()
	if got := w.trace(t, root); got != want {
		t.Errorf("the trace is\n%s, want\n%s", got, want)
	}
}

func (w *watcher) trace(t *testing.T, root string) string {
	t.Helper()
	all := w.spans.Started()
	for _, s := range all {
		if text := fmt.Sprint(s.Name(), s.Attributes(), s.Events(), s.Status()); strings.Contains(text, "secret") {
			t.Errorf("a span shows a key, a tag or a value: %s", text)
		}
	}
	i := slices.IndexFunc(all, func(s sdktrace.ReadWriteSpan) bool { return s.Name() == root && !s.Parent().IsValid() })
	if i < 0 {
		t.Fatalf("no trace begins with %s", root)
	}
	return render(all, all[i])
}

func render(all []sdktrace.ReadWriteSpan, s sdktrace.ReadWriteSpan) string {
	text, ours := strings.CutPrefix(s.Name(), "larder.")
	if ours && s.EndTime().IsZero() {
		text += "[unended]"
	}
	attributes := attribute.NewSet(s.Attributes()...)
	if v, ok := attributes.Value("larder.outcome"); ok {
		text += ":" + v.AsString()
	}
	if v, _ := attributes.Value("larder.key.count"); v.AsInt64() > 1 {
		text += fmt.Sprint("*", v.AsInt64())
	}
	if v, ok := attributes.Value("error.type"); ok {
		text += "!" + v.AsString()
	}
	var children []string
	for _, other := range all {
		if slices.ContainsFunc(s.Links(), func(l sdktrace.Link) bool { return l.SpanContext.Equal(other.SpanContext()) }) {
			text += "->" + path(all, other)
		}
		if other.Parent().Equal(s.SpanContext()) {
			children = append(children, render(all, other))
		}
	}
	if children != nil {
		text += "(" + strings.Join(slices.Compact(children), " ") + ")" // A waiter polls any number of times.
	}
	return text
}

func path(all []sdktrace.ReadWriteSpan, s sdktrace.ReadWriteSpan) string {
	name := strings.TrimPrefix(s.Name(), "larder.")
	for _, parent := range all {
		if s.Parent().Equal(parent.SpanContext()) {
			return path(all, parent) + "/" + name
		}
	}
	return name
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
