package metrics

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/larder/larder"
)

func TestEveryStatHasOneSeries(t *testing.T) {
	checkFields(t, OfCache, "Name")
	checkFields(t, OfStore, "Prefix", "Caches")
}

// checkFields sets one field of the Stats at a time, and sees which series move.
func checkFields[S any](t *testing.T, table []Metric[S], notNumbers ...string) {
	for field := range reflect.TypeFor[S]().Fields() {
		if slices.Contains(notNumbers, field.Name) {
			continue
		}
		var stats S
		switch v := reflect.ValueOf(&stats).Elem().FieldByIndex(field.Index); {
		case v.CanInt():
			v.SetInt(1)
		case v.CanUint():
			v.SetUint(1)
		default:
			v.Set(reflect.ValueOf(larder.Latency{Count: 1}))
		}
		var moved []string
		for _, m := range table {
			if m.Kind == Histogram && m.Latency(&stats).Count != 0 {
				moved = append(moved, m.Name)
			}
			for _, series := range m.Series {
				if series.Read(&stats) != 0 {
					moved = append(moved, m.Name)
				}
			}
		}
		if len(moved) != 1 {
			t.Errorf("%T.%s is exported by %v, want one series", stats, field.Name, moved)
		}
	}
}

func TestManualListsTheMetrics(t *testing.T) {
	page, err := os.ReadFile("../../docs/telemetry.md")
	if err != nil {
		t.Fatal(err)
	}
	var got string
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, "| `larder_") {
			got += line
		}
	}
	if want := rows(OfCache) + rows(OfStore); got != want {
		t.Errorf("the table in docs/telemetry.md should have these rows:\n%s", want)
	}
}

func rows[S any](table []Metric[S]) (text string) {
	kinds := [...]string{Counter: "counter", Level: "level", Gauge: "gauge", Histogram: "histogram"}
	for _, m := range table {
		meaning := m.Help
		if m.Label != "" {
			var values []string
			for _, series := range m.Series {
				values = append(values, series.LabelValue)
			}
			meaning += fmt.Sprintf(" By `%s`: %s.", m.Label, strings.Join(values, ", "))
		}
		text += fmt.Sprintf("| `%s` | `%s` | %s | %s |\n", m.PrometheusName(), m.Name, kinds[m.Kind], meaning)
	}
	return text
}
