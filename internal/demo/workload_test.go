package demo

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func traceFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trace.txt")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestALongTraceIsCutAndSlowedDown(t *testing.T) {
	var text strings.Builder
	for i := range 100_000 {
		fmt.Fprintln(&text, "sku", i)
	}
	w, err := newWorkload(fullScale, traceFile(t, text.String()))
	if err != nil {
		t.Fatal(err)
	}
	// Every read misses, so the rate is a third of the pool's 4,000 a second.
	if len(w.reads) != 3999 || w.products != 11499 || !strings.Contains(w.description, "the first 11,499 requests") {
		t.Errorf("%d reads of %d products: %s", len(w.reads), w.products, w.description)
	}
}

func TestAShortTraceIsRepeated(t *testing.T) {
	w, err := newWorkload(fullScale, traceFile(t, "a\nb\na\n"))
	if err != nil {
		t.Fatal(err)
	}
	if len(w.reads) != 24000 || !strings.Contains(w.description, "all 3 requests, repeated") {
		t.Fatalf("%d reads: %s", len(w.reads), w.description)
	}
	for i, read := range w.reads {
		if want := int64(i % 3 % 2); read.product != want {
			t.Fatalf("read %d is of product %d, want %d", i, read.product, want)
		}
	}
}

func TestAnEmptyTraceIsRefused(t *testing.T) {
	if _, err := newWorkload(fullScale, traceFile(t, "\r\n")); err == nil || !strings.Contains(err.Error(), "no requests") {
		t.Errorf("got %v", err)
	}
}
