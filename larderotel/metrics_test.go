package larderotel_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/larder/larder/internal/metrics"
	mt "github.com/larder/larder/internal/metrics/metricstest"
	"github.com/larder/larder/internal/observe"
	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/larderotel"
	"github.com/larder/larder/larderprom"
)

// collect returns each series' value, or a histogram's count, under its name, kind, unit and attributes.
func collect(t *testing.T, reader sdkmetric.Reader) (series map[string]float64, instruments int) {
	t.Helper()
	var all metricdata.ResourceMetrics
	mt.Check(t, reader.Collect(t.Context(), &all))
	series = map[string]float64{}
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			instruments++
			note := func(kind string, attributes attribute.Set, value float64) {
				series[strings.Join([]string{m.Name, kind, m.Unit, attributes.Encoded(attribute.DefaultEncoder())}, " ")] = value
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					note(map[bool]string{true: "counter", false: "level"}[data.IsMonotonic], p.Attributes, float64(p.Value))
				}
			case metricdata.Gauge[float64]:
				for _, p := range data.DataPoints {
					note("gauge", p.Attributes, p.Value)
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					if len(p.Bounds) != len(observe.Bounds) || p.Bounds[0] != observe.Bounds[0].Seconds() || p.Sum > 60 {
						t.Errorf("%s has the bounds %v and the sum %v", m.Name, p.Bounds, p.Sum)
					}
					note("histogram", p.Attributes, float64(p.Count))
				}
			}
		}
	}
	return series, instruments
}

func TestMetrics(t *testing.T) {
	store, local := mt.Store(t, testserver.Redis(t), "shop"), mt.Open(t, mt.Options{Name: "later"})
	earlier := mt.Open(t, mt.Options{Name: "earlier", Store: store})
	w := watch(t, store, local)
	later := mt.Open(t, mt.Options{Name: "later", Store: store})
	mt.Read(t.Context(), t, earlier, "a", "a", "a", "a", "a")
	mt.Read(t.Context(), t, later, "a", "b")
	mt.Read(t.Context(), t, local, "a", "b", "c")
	mt.Check(t, store.Sync(t.Context()))

	series, instruments := collect(t, w.reader)
	if want := len(metrics.OfCache) + len(metrics.OfStore); instruments != want {
		t.Errorf("%d instruments have data, want %d", instruments, want)
	}
	const shop = "larder.store.prefix=shop"
	for name, want := range map[string]float64{
		"larder.cache.hits counter {hit} larder.cache.name=earlier," + shop + ",larder.tier=memory": 4,
		"larder.cache.entries level {entry} larder.cache.name=later#2,larder.kind=value," + shop:    2,
		"larder.cache.loads counter {key} larder.cache.name=later," + shop:                          3,
		"larder.cache.load.duration histogram s larder.cache.name=earlier," + shop:                  1,
		"larder.cache.load.duration histogram s larder.cache.name=later#2," + shop:                  2,
		"larder.cache.load.duration histogram s larder.cache.name=later," + shop:                    3,
		"larder.store.link.max_lag gauge s " + shop:                                                 3600,
	} {
		if series[name] != want {
			t.Errorf("%s is %v, want %v", name, series[name], want)
		}
	}

	mt.Check(t, w.stop())
	ctx, _ := w.request(t, "after stop")
	mt.Read(ctx, t, earlier, "new")
	mt.Read(ctx, t, local, "new")
	after, instruments := collect(t, w.reader)
	for name, value := range after {
		if strings.HasPrefix(name, "larder.cache.") && value != series[name] {
			t.Errorf("after stop, %s went from %v to %v", name, series[name], value)
		}
	}
	if spans := len(w.spans.Started()) - 1; instruments != 3 || spans != 0 {
		t.Errorf("after stop there are %d spans and %d instruments, want only the 3 histograms", spans, instruments)
	}
}

func TestGlobalProvidersAreTheDefault(t *testing.T) {
	c, reader := mt.Open(t, mt.Options{Name: "c"}), sdkmetric.NewManualReader()
	defer otel.SetMeterProvider(otel.GetMeterProvider())
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	stop, err := larderotel.Instrument(nil, larderotel.WithCaches(c))
	mt.Check(t, err)
	mt.Read(t.Context(), t, c, "a")
	if series, _ := collect(t, reader); series["larder.cache.loads counter {key} larder.cache.name=c"] != 1 {
		t.Errorf("the global provider has %v", series)
	}
	mt.Check(t, stop())
}

func TestInstrumentRefusesWhatCannotWork(t *testing.T) {
	caches := larderotel.WithCaches(mt.Open(t, mt.Options{}))
	for want, options := range map[string][]larderotel.Option{
		"the store is nil":  nil,
		"a provider is nil": {caches, larderotel.WithMeterProvider(nil)},
	} {
		if _, err := larderotel.Instrument(nil, options...); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLocalHitIsFreeUnderBothExporters(t *testing.T) {
	c := mt.Open(t, mt.Options{Name: "c"})
	w := watch(t, nil, c)
	prometheus.NewRegistry().MustRegister(larderprom.NewCollector(nil, c))
	ctx, _ := w.request(t, "request")
	mt.Read(ctx, t, c, "a")
	spans := len(w.spans.Started())

	if n := testing.AllocsPerRun(1000, func() { _, _ = c.Get(ctx, "a") }); n != 0 {
		t.Errorf("a hit allocates %v times", n)
	}
	if hits, more := c.Stats().LocalHits, len(w.spans.Started())-spans; hits < 1000 || more != 0 {
		t.Errorf("%d hits began %d spans", hits, more)
	}
}
