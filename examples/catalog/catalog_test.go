//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
)

// process is a running catalog.
type process struct {
	t   *testing.T
	url string
}

// start runs the binary until the test ends, and then expects a clean exit.
func start(t *testing.T, binary string, args ...string) process {
	t.Helper()
	cmd := exec.Command(binary, append(args, "-addr", "127.0.0.1:0")...)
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

func (p process) price() int64 {
	var product Product
	p.expect(http.StatusOK, "GET", "/products/1", "", &product)
	return product.PriceCents
}

// awaitPrice gives up well before a copy would have lapsed by itself.
func (p process) awaitPrice(want int64) {
	p.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); p.price() != want; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("%s still shows %d, want %d", p.url, p.price(), want)
		}
	}
}

func expectLoads(t *testing.T, fleet []process, want int) {
	t.Helper()
	loads := 0
	for _, p := range fleet {
		var stats larder.Stats
		p.expect(http.StatusOK, "GET", "/stats", "", &stats)
		loads += int(stats.Loads)
	}
	if loads != want {
		t.Errorf("the fleet made %d loads, want %d", loads, want)
	}
}

func TestThreeProcesses(t *testing.T) {
	redis := testserver.Redis(t)
	dir := t.TempDir()
	binary := filepath.Join(dir, "catalog")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	t.Setenv("REDIS_PASSWORD", "")
	fleet := make([]process, 3)
	for i := range fleet {
		fleet[i] = start(t, binary, "-redis", redis.Addr, "-db", filepath.Join(dir, "my catalog?.db"))
	}

	// Thirty callers on three processes ask for one cold product.
	var callers sync.WaitGroup
	for i := range 30 {
		callers.Go(func() {
			if got := fleet[i%3].price(); got != 320 {
				t.Errorf("price = %d, want 320", got)
			}
		})
	}
	callers.Wait()
	expectLoads(t, fleet, 1)

	// A change shows at once on the process that made it, then on the others.
	fleet[0].expect(http.StatusNoContent, "PUT", "/products/1/price", `{"price_cents": 1250}`, nil)
	if got := fleet[0].price(); got != 1250 {
		t.Errorf("the writer shows %d, want 1250", got)
	}
	fleet[1].awaitPrice(1250)
	fleet[2].awaitPrice(1250)
	expectLoads(t, fleet, 2)

	fleet[1].expect(http.StatusNotFound, "GET", "/products/99", "", nil)
	fleet[1].expect(http.StatusNotFound, "PUT", "/products/99/price", `{"price_cents": 1}`, nil)
	fleet[1].expect(http.StatusBadRequest, "GET", "/products/jam", "", nil)
	fleet[1].expect(http.StatusBadRequest, "PUT", "/products/1/price", `{"price": 1}`, nil)

	// Without Redis a change is accepted, and still reaches everyone.
	redis.Stop()
	fleet[2].expect(http.StatusAccepted, "PUT", "/products/1/price", `{"price_cents": 990}`, nil)
	if got := fleet[2].price(); got != 990 {
		t.Errorf("without Redis the writer shows %d, want 990", got)
	}
	redis.Start()
	fleet[0].awaitPrice(990)
	fleet[1].awaitPrice(990)
}
