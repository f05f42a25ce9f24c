package lardertest

import (
	"io"
	"sync"
	"testing"
)

// output is a test's output until the test ends. A closed store's retries may
// log a last line, and writing that to a finished test would panic.
type output struct {
	mu sync.Mutex // guards to
	to io.Writer
}

func newOutput(tb testing.TB) *output {
	o := &output{to: tb.Output()}
	tb.Cleanup(func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.to = io.Discard
	})
	return o
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.to.Write(p)
}
