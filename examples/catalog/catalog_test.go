//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
)

// binary is the program, which TestMain builds once for all the tests.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "larder-catalog-")
	if err != nil {
		log.Fatal(err)
	}
	binary = filepath.Join(dir, "catalog")
	code := 1
	// Without debug information it links sooner.
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, ".").CombinedOutput(); err != nil {
		log.Printf("go build: %v\n%s", err, out)
	} else {
		code = m.Run()
	}
	if err := os.RemoveAll(dir); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

// process is a running catalog.
type process struct {
	t   *testing.T
	url string
}

// start runs the binary until the test ends, and then expects a clean exit.
func start(t *testing.T, databaseURL, redisAddr string) process {
	t.Helper()
	cmd := exec.Command(binary, "-addr", "127.0.0.1:0", "-redis", redisAddr, "-redis-timeout", "5s")
	cmd.Env = append(cmd.Environ(), "REDIS_PASSWORD=", "DATABASE_URL="+databaseURL)
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections() // an unused one would hold up the shutdown
		if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
			t.Error(err)
		}
		if err := cmd.Wait(); err != nil {
			t.Errorf("after SIGTERM: %v", err)
		}
	})
	p := process{t: t}
	if _, err := fmt.Fscanf(stdout, "listening on %s\n", &p.url); err != nil {
		t.Fatalf("the process did not say where it listens: %v", err)
	}
	return p
}

// call returns the status, and decodes a 200's body into reply.
func (p process) call(method, path, body string, reply any) int {
	request, err := http.NewRequestWithContext(p.t.Context(), method, p.url+path, strings.NewReader(body))
	if err != nil {
		p.t.Error(err)
		return 0
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		p.t.Error(err)
		return 0
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		if err := json.NewDecoder(response.Body).Decode(reply); err != nil {
			p.t.Error(err)
		}
	}
	return response.StatusCode
}

func (p process) expect(want int, method, path, body string, reply any) {
	p.t.Helper()
	if got := p.call(method, path, body, reply); got != want {
		p.t.Errorf("%s %s %s: status %d, want %d", method, path, body, got, want)
	}
}

// prices returns the price of a tenant's product 1, followed by those on its first page.
func (p process) prices(tenant string) []int64 {
	var product Product
	var page []Product
	p.expect(http.StatusOK, "GET", "/"+tenant+"/products/1", "", &product)
	p.expect(http.StatusOK, "GET", "/"+tenant+"/pages/1", "", &page)
	prices := []int64{product.PriceCents}
	for _, listed := range page {
		prices = append(prices, listed.PriceCents)
	}
	return prices
}

func (p process) expectPrices(tenant string, want ...int64) {
	p.t.Helper()
	if got := p.prices(tenant); !slices.Equal(got, want) {
		p.t.Errorf("%s shows %v for %s, want %v", p.url, got, tenant, want)
	}
}

// awaitPrices gives up well before an entry would have expired.
func awaitPrices(t *testing.T, fleet []process, tenant string, want ...int64) {
	t.Helper()
	for _, p := range fleet {
		for deadline := time.Now().Add(20 * time.Second); !slices.Equal(p.prices(tenant), want); time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%s still shows %v for %s, want %v", p.url, p.prices(tenant), tenant, want)
			}
		}
	}
}

func loads(fleet []process) (products, pages uint64) {
	for _, p := range fleet {
		var stats map[string]larder.Stats
		p.expect(http.StatusOK, "GET", "/stats", "", &stats)
		products += stats[productCache].Loads
		pages += stats[pageCache].Loads
	}
	return products, pages
}

// startFleet runs the program n times on a new Redis and a new database.
func startFleet(t *testing.T, n int) (fleet []process, redis *testserver.Server, postgres *testserver.PostgresServer) {
	redis, postgres = testserver.Redis(t), testserver.Postgres(t)
	for range n {
		fleet = append(fleet, start(t, postgres.URL, redis.Addr))
	}
	return fleet, redis, postgres
}

func TestThreeProcesses(t *testing.T) {
	t.Parallel()
	fleet, redis, postgres := startFleet(t, 3)

	// Thirty callers on three processes ask for two tenants' cold product and page.
	var callers sync.WaitGroup
	for i := range 30 {
		callers.Go(func() {
			fleet[i%3].expectPrices("acme", 320, 320, 450)
			fleet[i%3].expectPrices("globex", 610, 610)
		})
	}
	callers.Wait()
	if products, pages := loads(fleet); products != 2 || pages != 2 {
		t.Errorf("the fleet loaded %d products and %d pages, want 2 of each", products, pages)
	}

	// A change shows at once on the process that made it, then on the others.
	fleet[0].expect(http.StatusNoContent, "PUT", "/acme/products/1/price", `{"price_cents": 1250}`, nil)
	fleet[0].expectPrices("acme", 1250, 1250, 450)
	awaitPrices(t, fleet, "acme", 1250, 1250, 450)

	// A writer that commits and does nothing more, as if it had died, reaches all three through the outbox.
	pool, err := pgxpool.New(t.Context(), postgres.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	if err := (database{pool: pool}).commit(t.Context(), setPrice(productKey{"acme", 1}, 700)); err != nil {
		t.Fatal(err)
	}
	awaitPrices(t, fleet, "acme", 700, 700, 450)

	fleet[1].expect(http.StatusNoContent, "DELETE", "/acme/products/2", "", nil)
	fleet[1].expectPrices("acme", 700, 700)
	awaitPrices(t, fleet, "acme", 700, 700)

	// The other tenant's entries are as they were, and were not loaded again.
	productsBefore, pagesBefore := loads(fleet)
	for _, p := range fleet {
		p.expectPrices("globex", 610, 610)
	}
	if products, pages := loads(fleet); products != productsBefore || pages != pagesBefore {
		t.Errorf("changes to acme made globex load %d products and %d pages", products-productsBefore, pages-pagesBefore)
	}

	fleet[1].expect(http.StatusNotFound, "GET", "/acme/products/2", "", nil)
	fleet[1].expect(http.StatusNotFound, "GET", "/initech/products/1", "", nil)
	fleet[1].expect(http.StatusNotFound, "PUT", "/initech/products/1/price", `{"price_cents": 1}`, nil)
	fleet[1].expect(http.StatusBadRequest, "GET", "/acme/products/jam", "", nil)
	fleet[1].expect(http.StatusBadRequest, "GET", "/acme/pages/0", "", nil)
	fleet[1].expect(http.StatusBadRequest, "GET", "/ac%00me/pages/1", "", nil)
	fleet[1].expect(http.StatusBadRequest, "PUT", "/acme/products/1/price", `{"price": 1}`, nil)

	// Without Redis a change is accepted, and still reaches everyone.
	redis.Stop()
	fleet[2].expect(http.StatusAccepted, "PUT", "/acme/products/1/price", `{"price_cents": 990}`, nil)
	fleet[2].expectPrices("acme", 990, 990)
	redis.Start()
	awaitPrices(t, fleet, "acme", 990, 990)
}
