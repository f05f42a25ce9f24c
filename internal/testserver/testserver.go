// Package testserver gives a test real servers of its own, on loopback.
//
// A test whose server is not installed is skipped, unless
// LARDER_REQUIRE_SERVERS=1 is set, as it is by "make test": then it fails.
package testserver

import (
	"fmt"
	"os"
	"sync"
	"testing"
)

const requireEnv = "LARDER_REQUIRE_SERVERS"

var skipNotice sync.Once

// missing ends a test whose server is not installed.
func missing(tb testing.TB, cause error) {
	tb.Helper()
	if os.Getenv(requireEnv) == "1" {
		tb.Fatalf("%v, and %s=1 forbids skipping", cause, requireEnv)
	}
	skipNotice.Do(func() {
		dir, _ := os.Getwd() // go test runs in the package's directory
		announce(fmt.Sprintf("SKIP\t%s: tests that need a server are skipped: %v; \"make test\" installs it\n", dir, cause))
	})
	tb.Skipf("%v; \"make test\" installs it", cause)
}

// announce writes to the terminal if there is one, because "go test ./..."
// discards the output of packages that pass.
func announce(line string) {
	out := os.Stderr
	if tty, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		defer func() { _ = tty.Close() }()
		out = tty
	}
	_, _ = out.WriteString(line)
}
