package larder_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder/larder"
)

// The tests in this package use no Store, and most run under synctest. Those with Redis are in redisstore.

type options = larder.Options[string, string]

func open[K comparable, V any](t *testing.T, opts larder.Options[K, V]) *larder.Cache[K, V] {
	t.Helper()
	opts.TTL, opts.Logger = cmp.Or(opts.TTL, time.Hour), slog.New(slog.DiscardHandler)
	c, err := larder.New(opts)
	check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// source is a loader that returns its key after a second, or when it is cancelled.
type source struct {
	loads, running, peak atomic.Int32
}

func (s *source) load(ctx context.Context, key string) (string, error) {
	s.loads.Add(1)
	n := s.running.Add(1)
	defer s.running.Add(-1)
	for peak := s.peak.Load(); n > peak && !s.peak.CompareAndSwap(peak, n); peak = s.peak.Load() {
	}
	select {
	case <-time.After(time.Second):
		return key, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// call is a read that runs beside the test.
type call[V any] struct {
	done  chan struct{}
	value V
	err   error
}

// startGet returns once the read has finished or is waiting.
func startGet[K comparable, V any](ctx context.Context, c *larder.Cache[K, V], key K) *call[V] {
	r := &call[V]{done: make(chan struct{})}
	go func() {
		defer close(r.done)
		r.value, r.err = c.Get(ctx, key)
	}()
	synctest.Wait()
	return r
}

func (r *call[V]) failure() error {
	<-r.done
	return r.err
}

func (r *call[V]) get(t *testing.T) V {
	t.Helper()
	check(t, r.failure())
	return r.value
}

func get[K comparable, V any](t *testing.T, c *larder.Cache[K, V], key K) V {
	t.Helper()
	v, err := c.Get(t.Context(), key)
	check(t, err)
	return v
}

func cached[K comparable, V any](t *testing.T, c *larder.Cache[K, V], key K) bool {
	t.Helper()
	_, ok, err := c.Peek(t.Context(), key)
	check(t, err)
	return ok
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("error = %v, want %v", err, target)
	}
}

func wantErrText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("error = %v, want %q in it", err, text)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
}
