package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDemoChecksItsReportFileFirstAndLosesNothing(t *testing.T) {
	dir := t.TempDir()
	old, absent := filepath.Join(dir, "old.html"), filepath.Join(dir, "absent.txt")
	if err := os.WriteFile(old, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	// An absent trace fails the run, so an error about the report shows that it was checked first.
	for _, c := range []struct{ report, trace, want string }{
		{filepath.Join(dir, "no", "page.html"), absent, "cannot write in its directory"},
		{filepath.Join(dir, "no") + string(filepath.Separator), absent, "cannot write in its directory"},
		{filepath.Join(old, "page.html"), absent, "--report"},
		{filepath.Join(dir, strings.Repeat("x", 300)), absent, "--report"},
		{dir, absent, "it is a directory"},
		{"-", absent, "name a file"},
		{old, old, "it is the trace"},
		{old, absent, "absent.txt"},
		{filepath.Join(dir, "new.html"), absent, "absent.txt"},
	} {
		var out, errOut strings.Builder
		code := run(t.Context(), []string{"demo", "--report=" + c.report, "--trace", c.trace}, streams{out: &out, err: &errOut})
		if code != exitFailure || out.Len() > 0 || !strings.Contains(errOut.String(), c.want) {
			t.Errorf("%s: exit %d, output %q, error %q; want %q", c.report, code, &out, &errOut, c.want)
		}
		if text, err := os.ReadFile(old); err != nil || string(text) != "old" {
			t.Fatalf("%s: the old report is now %q, %v", c.report, text, err)
		}
		if files, err := os.ReadDir(dir); err != nil || len(files) != 1 {
			t.Fatalf("%s: the directory has %v, %v", c.report, files, err)
		}
	}
}
