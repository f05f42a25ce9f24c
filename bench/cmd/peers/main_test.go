package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/redisproc"
	"github.com/larder/larder/redisstore"
)

func tiny(t *testing.T, args ...string) config {
	cfg, err := parse(append([]string{"-rounds=1", "-turn=1ms", "-keys=100", "-ballast=0", "-redis-timeout=4s"}, args...))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func check(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, redisproc.ErrNotInstalled) && os.Getenv("LARDER_REQUIRE_SERVERS") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryContenderRuns(t *testing.T) {
	var out strings.Builder
	err := run(tiny(t, "-rows=^target/(hit-one-caller|miss|getmany|invalidate|replay-web07)$"), &out)
	t.Log(out.String())
	check(t, err)
	_, line, _ := strings.Cut(out.String(), "| target/hit-one-caller | reads/s |")
	line, _, _ = strings.Cut(line, "\n")
	if line == "" || strings.Contains(line, "–") {
		t.Errorf("a contender has no figure in %q", line)
	}
	if !strings.Contains(out.String(), "replay-web07 was skipped: it needs -traces") {
		t.Error("the replay was not reported as skipped")
	}
}

func TestReplayCountsLoads(t *testing.T) {
	var trace, out strings.Builder
	for i := range 20 {
		fmt.Fprintln(&trace, i%7)
	}
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "web07.txt"), []byte(trace.String()), 0o600))
	requests, err := readTrace(dir, "web07", 15)
	check(t, err)
	if len(requests) != 15 || requests[8].id != 1 {
		t.Fatalf("read %v", requests)
	}
	check(t, run(tiny(t, "-rows=web07", "-contenders=larder", "-traces", dir), &out))
	if !strings.Contains(out.String(), "| loads | 7 |") {
		t.Errorf("want 7 loads in:\n%s", &out)
	}
}

func TestCheatingIsNotSpeed(t *testing.T) {
	l := &lab{config: tiny(t)}
	defer l.close()
	check(t, l.start())
	w := l.baseWorkload(1)
	answering := func(value func(int64) product) contender[product] {
		return contender[product]{open: func(setup[product]) (*instance[product], error) {
			return &instance[product]{get: func(_ context.Context, id int64) (product, error) { return value(id), nil }, close: func() {}}, nil
		}}
	}
	for want, c := range map[string]contender[product]{
		"wrong value":   answering(func(id int64) product { return w.value(id + 1) }),
		"Redis counted": answering(w.value),
		"loads, not 0":  larderWith(larderName, func(o *options, _ *redisstore.Options) { o.Tiers = larder.LocalOnly }),
	} {
		if _, err := w.hits(c, 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestVerdicts(t *testing.T) {
	medians := map[string]float64{larderName: 30, recipeName: 10, rueidisName: 20, sturdycName: 30, ceilingName: 100}
	for _, c := range []struct {
		lower bool
		goal  goal
		want  string
	}{
		{false, goal{bound: 2, of: recipeName}, "≥ 2× recipe: met (3)"},
		{false, goal{bound: 2, of: bestPeer}, "≥ 2× best peer: **missed** (1)"},
		{true, goal{3, bestPeer, true}, "< 3× best peer: **missed** (3)"},
		{true, goal{bound: 30}, "≤ 30: met (30)"},
		{false, goal{bound: 1, of: trackingName}, "≥ 1× go-redis-csc: not measured"},
	} {
		if got := c.goal.verdict(measure{lower: c.lower}, medians); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
