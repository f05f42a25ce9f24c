// Package larderprom reports Larder's metrics to Prometheus:
//
//	prometheus.MustRegister(larderprom.NewCollector(store))
//
// The counters are read at each scrape, so reads of the cache do no more work.
// Beside this package's source are alert rules, alerts.yml, and a Grafana dashboard, dashboard.json.
package larderprom

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/metrics"
	"github.com/larder/larder/redisstore"
)

// Cache is a [*larder.Cache] of any key and value types.
type Cache interface{ Stats() larder.Stats }

// NewCollector reports the store and all its caches, later ones too, and the others, which are caches that have no store.
// The store may be nil. A cache whose name is empty or taken is reported with a number, as in "product#2".
//
// Every series has the label "prefix", which is the store's, or empty without one. A registry takes one collector
// for each prefix. For more, tell them apart with [prometheus.WrapRegistererWith].
func NewCollector(store *redisstore.Store, others ...Cache) prometheus.Collector {
	source := metrics.NewSource(store, others)
	return &collector{
		source:  source,
		ofStore: describe(metrics.OfStore, source.Prefix),
		ofCache: describe(metrics.OfCache, source.Prefix, "cache"),
	}
}

type collector struct {
	source  *metrics.Source[Cache]
	ofStore []family[redisstore.Stats]
	ofCache []family[larder.Stats]
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, f := range c.ofStore {
		out <- f.desc
	}
	for _, f := range c.ofCache {
		out <- f.desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	store, caches := c.source.Read()
	if store != nil {
		for _, f := range c.ofStore {
			f.collect(out, store)
		}
	}
	for i := range caches {
		for _, f := range c.ofCache {
			f.collect(out, &caches[i], caches[i].Name)
		}
	}
}

// family is a metric with its description for Prometheus.
type family[S any] struct {
	metrics.Metric[S]
	desc *prometheus.Desc
}

// describe makes the prefix a constant label, so that a clash fails at registration and not at every scrape.
func describe[S any](table []metrics.Metric[S], prefix string, labels ...string) []family[S] {
	families := make([]family[S], len(table))
	for i, m := range table {
		desc := prometheus.NewDesc(m.PrometheusName(), m.Help, with(labels, m.Label), prometheus.Labels{"prefix": prefix})
		families[i] = family[S]{m, desc}
	}
	return families
}

func (f *family[S]) collect(out chan<- prometheus.Metric, stats *S, labelValues ...string) {
	if f.Kind == metrics.Histogram {
		latency := f.Latency(stats)
		buckets := make(map[float64]uint64, len(latency.Buckets))
		for _, b := range latency.Buckets {
			buckets[b.UpTo.Seconds()] = b.Count
		}
		out <- prometheus.MustNewConstHistogram(f.desc, latency.Count, latency.Sum.Seconds(), buckets, labelValues...)
		return
	}
	kind := prometheus.GaugeValue
	if f.Kind == metrics.Counter {
		kind = prometheus.CounterValue
	}
	for _, series := range f.Series {
		out <- prometheus.MustNewConstMetric(f.desc, kind, series.Read(stats), with(labelValues, series.LabelValue)...)
	}
}

// with returns the list followed by the item, if there is one.
func with(list []string, item string) []string {
	if item == "" {
		return list
	}
	return append(slices.Clip(list), item)
}
