package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/larder/larder/internal/sim"
)

func runSim(ctx context.Context, in io.Reader, args ...string) (code int, out, errOut string) {
	var o, e strings.Builder
	code = run(ctx, append([]string{"sim"}, args...), streams{in: in, out: &o, err: &e})
	return code, o.String(), e.String()
}

func TestSimReportsAndPlots(t *testing.T) {
	loop := strings.Repeat("a\nb\nc\n", 10)
	plot := filepath.Join(t.TempDir(), "hits.svg")
	code, out, errOut := runSim(t.Context(), strings.NewReader(loop), "-", "--json", "-c", "100%,2", "--plot", plot)
	var report sim.Report
	if err := json.Unmarshal([]byte(out), &report); err != nil || code != 0 || errOut != "" {
		t.Fatalf("exit %d, %v, %q", code, err, errOut)
	}
	if report.Requests != 30 || report.Keys != 3 || !slices.Equal(report.Policies[3].Hits, []int{18, 27}) {
		t.Errorf("got %+v", report)
	}
	if svg, err := os.ReadFile(plot); err != nil || !strings.Contains(string(svg), "Redis LFU") {
		t.Errorf("the plot has no legend: %v", err)
	}

	_, out, _ = runSim(t.Context(), strings.NewReader(loop), "-", "-c", "3", "--plot", plot)
	if want := "\n        3  100.0%    90.0%  90.0%  90.0%    90.0%      90.0%      90.0%\n"; !strings.Contains(out, want) {
		t.Errorf("no row %q in\n%s", want, out)
	}
}

func TestSimErrorsNameTheCause(t *testing.T) {
	for _, c := range []struct {
		in   string
		args []string
		code int
		want string
	}{
		{"", []string{"absent.txt"}, exitFailure, `"absent.txt"`},
		{"\n", []string{"-"}, exitFailure, "no reads"},
		{"id,\x1b[2J\n1,2\n", []string{"-"}, exitFailure, `"id,\x1b[2J"; name or number the column with --key`},
		{"a\n", []string{"-", "-c", "1MiB"}, exitFailure, "no sizes"},
		{"a\n", []string{"-", "-c", "0"}, exitUsage, "above zero"},
		{"a\n", []string{"-", "--plot", "hits.gif"}, exitUsage, ".png"},
	} {
		code, out, errOut := runSim(t.Context(), strings.NewReader(c.in), c.args...)
		if code != c.code || out != "" || !strings.Contains(errOut, c.want) {
			t.Errorf("%q: exit %d, output %q, error %q; want exit %d and %q", c.args, code, out, errOut, c.code, c.want)
		}
	}
}

func TestSimIsInterruptedWhileItsInputIsQuiet(t *testing.T) {
	quiet, writer := io.Pipe()
	defer writer.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if code, _, errOut := runSim(ctx, quiet, "-"); code != exitInterrupted {
		t.Errorf("exit %d, %q", code, errOut)
	}
}
