package main

import (
	"debug/buildinfo"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/larder/larder/internal/testserver"
)

func TestErrorsNameTheCauseAndNoPassword(t *testing.T) {
	const password = "s3cret"
	guarded := testserver.Redis(t, "--requirepass", "another")
	stopped := testserver.Redis(t)
	stopped.Stop()

	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"--redis", "redis://:" + password + "@" + stopped.Addr}, exitFailure, "cannot use Redis at " + stopped.Addr},
		{[]string{"--redis", "redis://:" + password + "@" + guarded.Addr}, exitFailure, "WRONGPASS"},
		{[]string{"--redis", "redis://:" + password + "/x@" + stopped.Addr}, exitFailure, "Redis URL is not of the form"},
		{[]string{"--postgres", "postgres://u:" + password + "@" + stopped.Addr + "/db"}, exitFailure, "cannot use PostgreSQL at " + stopped.Addr},
		{[]string{"--postgres", "postgres://u:" + password + "@" + stopped.Addr + "/db?sslmode=no"}, exitFailure, "PostgreSQL URL is not of the form"},
		{[]string{"--postgres", "postgres://u:p@" + password + "@" + stopped.Addr + "/db"}, exitFailure, "PostgreSQL URL is not of the form"},
		{[]string{"redis://:" + password + "@" + stopped.Addr}, exitUsage, "unexpected argument"},
		{[]string{"--trace", filepath.Join(t.TempDir(), "absent.txt")}, exitFailure, "absent.txt"},
	} {
		var out, errOut strings.Builder
		code := run(t.Context(), append([]string{"demo"}, c.args...), streams{out: &out, err: &errOut})
		if code != c.code || out.Len() > 0 || !strings.Contains(errOut.String(), c.want) || strings.Contains(errOut.String(), password) {
			t.Errorf("%q: exit %d, output %q, error %q; want exit %d and %q", c.args, code, &out, &errOut, c.code, c.want)
		}
	}
}

// The flag ends the process, so this needs the real program.
func TestVersionIsTheModules(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "larder")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	info, err := buildinfo.ReadFile(binary)
	must(t, err)
	if out, err := exec.Command(binary, "--version").Output(); err != nil || string(out) != "larder "+info.Main.Version+"\n" {
		t.Errorf("got %q and %v, want the version %q", out, err, info.Main.Version)
	}
}
