package larderprom_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	mt "github.com/larder/larder/internal/metrics/metricstest"
	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/larderprom"
)

// scrape fails unless the page is well formed, follows the conventions, and has the lines.
func scrape(t *testing.T, registry *prometheus.Registry, lines ...string) string {
	t.Helper()
	reply := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(reply, httptest.NewRequest("GET", "/metrics", nil))
	page := reply.Body.String()
	if problems, err := promlint.New(reply.Body).Lint(); reply.Code != http.StatusOK || err != nil || len(problems) > 0 {
		t.Fatalf("status %d, %v, %v:\n%s", reply.Code, err, problems, page)
	}
	for _, line := range lines {
		if !strings.Contains(page, "\n"+line+"\n") {
			t.Errorf("the page lacks %s", line)
		}
	}
	return page
}

func TestTwoStoresAndTheirLaterCaches(t *testing.T) {
	server, registry := testserver.Redis(t), prometheus.NewPedanticRegistry()
	shop, blog := mt.Store(t, server, "shop"), mt.Store(t, server, "blog")
	registry.MustRegister(larderprom.NewCollector(shop), larderprom.NewCollector(blog))

	products := mt.Open(t, mt.Options{Name: "product", Store: shop, Tags: func(_, _ string) []string { return []string{"secret-tag"} }})
	mt.Open(t, mt.Options{Name: "product", Store: blog})
	mt.Read(t.Context(), t, mt.Open(t, mt.Options{Name: "product", Store: mt.Store(t, server, "shop"), Tags: func(_, _ string) []string { return nil }}), "secret-a")
	mt.Read(t.Context(), t, products, "secret-a", "secret-b", "secret-c", "secret-a", "secret-a", "secret-a", "secret-a")
	mt.Check(t, products.Invalidate(t.Context(), "secret-a"))

	page := scrape(t, registry,
		`larder_cache_hits_total{cache="product",prefix="shop",tier="memory"} 4`,
		`larder_cache_hits_total{cache="product",prefix="shop",tier="redis"} 1`,
		`larder_cache_misses_total{cache="product",prefix="shop",tier="memory"} 3`,
		`larder_cache_misses_total{cache="product",prefix="shop",tier="redis"} 2`,
		`larder_cache_evictions_total{cache="product",cause="invalidation",prefix="shop"} 1`,
		`larder_cache_entries{cache="product",kind="value",prefix="shop"} 2`,
		`larder_cache_load_duration_seconds_bucket{cache="product",prefix="shop",le="30"} 2`,
		`larder_cache_load_duration_seconds_count{cache="product",prefix="shop"} 2`,
		`larder_cache_loads_total{cache="product",prefix="blog"} 0`,
		`larder_store_link_max_lag_seconds{prefix="shop"} 3600`,
		`# TYPE larder_store_owed_invalidations gauge`,
	)
	if strings.Contains(page, "secret") {
		t.Errorf("the page shows a key or a tag:\n%s", page)
	}

	if err := registry.Register(larderprom.NewCollector(mt.Store(t, server, "shop"))); !errors.As(err, new(prometheus.AlreadyRegisteredError)) {
		t.Errorf("registering a prefix twice returned %v", err)
	}
}

func TestNamesThatClash(t *testing.T) {
	server := testserver.Redis(t)
	store, registry := mt.Store(t, server, "shop"), prometheus.NewPedanticRegistry()
	var local []larderprom.Cache
	for i, name := range []string{"", "", "a", "a"} {
		c := mt.Open(t, mt.Options{Name: name})
		mt.Read(t.Context(), t, c, []string{"1", "2", "3", "4"}[:i+1]...)
		local = append(local, c)
	}
	own := mt.Open(t, mt.Options{Name: "own", Store: store})
	namesake := mt.Open(t, mt.Options{Name: "own", Store: mt.Store(t, server, "blog")})
	mt.Read(t.Context(), t, namesake, "1")
	registry.MustRegister(larderprom.NewCollector(nil, local...), larderprom.NewCollector(store, namesake, own, local[2]))
	mt.Open(t, mt.Options{Name: "a", Store: store})

	scrape(t, registry,
		`larder_cache_loads_total{cache="#1",prefix=""} 1`,
		`larder_cache_loads_total{cache="#2",prefix=""} 2`,
		`larder_cache_loads_total{cache="a",prefix=""} 3`,
		`larder_cache_loads_total{cache="a#2",prefix=""} 4`,
		`larder_cache_loads_total{cache="a",prefix="shop"} 3`,
		`larder_cache_loads_total{cache="a#2",prefix="shop"} 0`,
		`larder_cache_loads_total{cache="own",prefix="shop"} 0`,
		`larder_cache_loads_total{cache="own#2",prefix="shop"} 1`,
		`larder_cache_loads_total{cache="own#3",prefix="shop"} 0`,
	)
}

func TestAlertsFireInTimeAndOnlyForFaults(t *testing.T) {
	if out, err := exec.Command(testserver.Program(t, "promtool"), "test", "rules", "testdata/alerts_test.yml").CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}
