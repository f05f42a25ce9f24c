//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.yaml.in/yaml/v3"

	"github.com/larder/larder/internal/testserver"
)

const (
	alertsFile    = "../../larderprom/alerts.yml"
	dashboardFile = "../../larderprom/dashboard.json"
)

var (
	selector    = regexp.MustCompile(`[\w:]*larder_[\w:]+(\{[^}]*\})?`)
	labelValues = regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	labelInText = regexp.MustCompile(`\{\{(\w+)\}\}`)
	variables   = strings.NewReplacer("$job", "catalog", "$cache", "(product|page)", "$__rate_interval", "1m")
)

// query is an expression, and the text that shows its labels to a person.
type query struct{ Expr, LegendFormat string }

func readFile(t *testing.T, name string, decode func([]byte, any) error, into any) {
	text, err := os.ReadFile(name)
	if err == nil {
		err = decode(text, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func dashboardQueries(t *testing.T) (queries []query) {
	var dashboard struct {
		Panels     []struct{ Targets []query }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	readFile(t, dashboardFile, json.Unmarshal, &dashboard)
	for _, panel := range dashboard.Panels {
		queries = append(queries, panel.Targets...)
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			parts := labelValues.FindStringSubmatch(variable.Query)
			queries = append(queries, query{parts[1], "{{" + parts[2] + "}}"})
		}
	}
	for i := range queries {
		queries[i].Expr = variables.Replace(queries[i].Expr)
	}
	return queries
}

func ruleExpressions(t *testing.T) (expressions []string) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations struct{ Summary, Description string }
			}
		}
	}
	readFile(t, alertsFile, yaml.Unmarshal, &file)
	for _, rule := range file.Groups[0].Rules {
		if rule.Alert != "" && (rule.Annotations.Summary == "" || rule.Annotations.Description == "") {
			t.Errorf("%s does not say both what is wrong and what to do", rule.Alert)
		}
		expressions = append(expressions, rule.Expr)
	}
	return expressions
}

func TestPrometheusScrapesTheFleet(t *testing.T) {
	t.Parallel()
	fleet, redis, postgres := startFleet(t, 2)
	prometheus := testserver.Prometheus(t, alertsFile, "catalog",
		strings.TrimPrefix(fleet[0].url, "http://"), strings.TrimPrefix(fleet[1].url, "http://"))

	// await keeps hits, misses and loads coming until the expression has a result.
	unknown := 100
	await := func(expr string) []testserver.Sample {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
			if samples := prometheus.Query(expr); len(samples) > 0 {
				return samples
			} else if time.Now().After(deadline) {
				t.Fatalf("no series matches %s", expr)
			}
			for _, p := range fleet {
				unknown++
				p.prices("globex")
				p.expect(http.StatusNotFound, "GET", fmt.Sprint("/acme/products/", unknown), "", nil)
			}
		}
	}
	await(`count(up == 1) == 2`)

	rules, panels := ruleExpressions(t), dashboardQueries(t)
	if len(rules) == 0 || len(panels) == 0 {
		t.Fatalf("found %d rules and %d dashboard queries", len(rules), len(panels))
	}
	for _, q := range panels {
		// It must draw a line: NaN is not equal to itself.
		samples := await(fmt.Sprintf("(%s) == (%[1]s)", q.Expr))
		for _, label := range labelInText.FindAllStringSubmatch(q.LegendFormat, -1) {
			if samples[0].Labels[label[1]] == "" {
				t.Errorf("%s has no label %q for its legend", q.Expr, label[1])
			}
		}
		rules = append(rules, q.Expr)
	}
	for _, expr := range rules {
		prometheus.Query(expr)
		for _, series := range selector.FindAllString(expr, -1) {
			await(series)
		}
	}
	await(`sum(larder_cache_loads_total{cache="page", prefix="catalog"}) == 1`) // for the whole fleet
	await(`absent(ALERTS)`)

	conn, err := pgx.Connect(t.Context(), postgres.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	sql := func(statement string) {
		t.Helper()
		if _, err := conn.Exec(t.Context(), statement); err != nil {
			t.Fatal(err)
		}
	}

	// Real faults set the alerts pending. The test in larderprom shows how long each then takes to fire.
	sql(`ALTER TABLE larder_outbox RENAME TO hidden`)
	await(`ALERTS{alertname="LarderOutboxBehind"}`)
	sql(`ALTER TABLE hidden RENAME TO larder_outbox`)
	await(`absent(ALERTS)`)
	sql(`ALTER TABLE larder_outbox ALTER created_at SET DEFAULT now() - interval '1 hour'`) // as if rows had waited that long
	if err := redis.Client().ConfigSet(t.Context(), "maxmemory", "1").Err(); err != nil {
		t.Fatal(err)
	}
	await(`ALERTS{alertname="LarderLeasesRefused", cache="product"}`)
	redis.Stop()
	fleet[0].expect(http.StatusAccepted, "PUT", "/acme/products/1/price", `{"price_cents": 990}`, nil)
	for _, alert := range []string{"LarderInvalidationsOwed", "LarderBreakerOpen", "LarderLinkDown", "LarderOutboxBehind"} {
		await(`ALERTS{alertname="` + alert + `"}`)
	}
	await(`larder_outbox_oldest_seconds >= 3600 < 7200`)
	redis.Start()
	await(`absent(ALERTS{alertname!="LarderLeasesRefused"})`) // That one looks two minutes back.
}
