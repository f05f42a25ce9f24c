package demo

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/larder/larder/internal/redisproc"
	"github.com/larder/larder/internal/testserver"
)

// tinyScale has limits that a busy machine never reaches.
var tinyScale = scale{
	instances: 3, capacity: 20, pool: 4,
	products: 60, bestsellers: 10, expiring: 20,
	warmUpReads: 300, rate: 1000,
	warmUpLimit: time.Minute, duration: 300 * time.Millisecond, timeout: time.Minute,
	maxLag: 500 * time.Millisecond,
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestDemoWithNothingInstalled(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	t.Setenv("PATH", "")
	t.Setenv(redisproc.BinaryEnv, "")

	report, err := runAt(t.Context(), Config{}, scale{}, tinyScale)
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := report.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	t.Log("\n" + text.String())
	if !strings.Contains(text.String(), "embedded") {
		t.Error("the report does not say which Redis it used")
	}

	var page strings.Builder
	if err := report.WriteHTML(&page); err != nil || strings.Count(page.String(), "<polyline") != 10 {
		t.Errorf("the page does not plot 10 runs: %v", err)
	}

	runs := map[string]Result{}
	for _, incident := range report.Incidents {
		wantReads := 300
		switch incident.Name {
		case "export":
			wantReads += tinyScale.products
		case "outage":
			wantReads *= outageLaps
		}
		if incident.Length < tinyScale.duration || incident.Mark.At+incident.Mark.For > incident.Length {
			t.Errorf("%s: %+v in a run of %v", incident.Name, incident.Mark, incident.Length)
		}
		for _, run := range incident.Runs {
			name := incident.Name + " " + run.Contender
			runs[name] = run
			if run.Reads != wantReads || run.Failed != 0 || run.P99 <= 0 {
				t.Errorf("%s: %d reads, %d failed, p99 %v; want %d, none failed", name, run.Reads, run.Failed, run.P99, wantReads)
			}
			if incident.Name != "prices" && incident.Name != "outage" && run.Outdated != 0 {
				t.Errorf("%s: %d outdated reads, though nothing changed", name, run.Outdated)
			}
		}
	}
	if len(runs) != 10 {
		t.Fatalf("%d runs, want 10", len(runs))
	}
	checkOutage(t, runs["outage Larder"])
	if a := runs["outage LRU"].Aftermath; a.Pending != 0 || a.Old == 0 {
		t.Errorf("outage LRU: %+v; want old prices left, and nothing pending", a)
	}
	if !strings.Contains(text.String(), "ErrPending") {
		t.Error("the report does not say what became of the outage's invalidations")
	}
	// Every price change is a query, and the export reaches products that no
	// shopper has asked for.
	for _, name := range []string{"prices LRU", "prices Larder", "export LRU", "export Larder"} {
		if runs[name].Queries < 3 {
			t.Errorf("%s: %d queries", name, runs[name].Queries)
		}
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestInterruptLeavesAUsersRedisAsItWas(t *testing.T) {
	server := testserver.Redis(t)
	client := server.Client()
	const theirs = "larder:product:1"
	if err := client.Set(t.Context(), theirs, "theirs", 0).Err(); err != nil {
		t.Fatal(err)
	}

	// Interrupt in the middle of Larder's run, once it has keys in Redis.
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	go func() { // ends with ctx
		for client.DBSize(ctx).Val() < 2 && sleepUntil(ctx, time.Now().Add(time.Millisecond)) {
			continue
		}
		interrupt()
	}()
	_, err := runAt(ctx, Config{RedisURL: "redis://" + server.Addr}, tinyScale, scale{})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the interruption", err)
	}
	if keys, err := client.Keys(t.Context(), "*").Result(); err != nil || !slices.Equal(keys, []string{theirs}) {
		t.Errorf("keys = %q, %v; want only %q", keys, err, theirs)
	}
}

func TestLRUForgetsOnlyItsOwnEntryAfterAWrite(t *testing.T) {
	ctx := t.Context()
	db, err := openDatabase(ctx, "", "products", 1, 1)
	if err != nil {
		t.Fatal(err)
	}
	defer db.close()
	r := &run{scale: tinyScale, db: db, script: &script{ttl: time.Hour, capacity: 1}}
	r.fleet = fleet{slots: make([]slot, 2), start: func(ctx context.Context) (instance, error) { return startLRU(ctx, r) }}
	if err := r.fleet.deploy(ctx); err != nil {
		t.Fatal(err)
	}
	writer, other := request{instance: 0}, request{instance: 1}
	r.shop(ctx, writer, time.Now())
	r.shop(ctx, other, time.Now())
	r.changePrice(ctx, writer, time.Now())
	r.shop(ctx, writer, time.Now())
	r.shop(ctx, other, time.Now())

	var got Result
	r.history.summarize(&got)
	if got.Reads != 4 || got.Failed != 0 || got.Outdated != 1 {
		t.Errorf("got %+v, want 1 outdated read of 4", got)
	}
}
