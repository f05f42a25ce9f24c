package redisstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"
)

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// call is an operation that runs beside the test.
type call struct {
	t     *testing.T
	done  chan struct{}
	value string
	err   error
}

func begin(t *testing.T, op func() (string, error)) *call {
	c := &call{t: t, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.value, c.err = op()
	}()
	return c
}

func (c *call) result() (string, error) {
	c.t.Helper()
	await(c.t, "a call to return", c.done)
	return c.value, c.err
}

func (c *call) want(value string) {
	c.t.Helper()
	got, err := c.result()
	check(c.t, err)
	equal(c.t, "value", got, value)
}

func (c *call) wantErr(target error) {
	c.t.Helper()
	_, err := c.result()
	wantErr(c.t, err, target)
}

// gate stops whatever passes it until the test opens it.
type gate struct {
	t               *testing.T
	reached, opened chan struct{}
	reach, open     func()
	// then replaces a held load's result.
	then func() (string, error)
}

func newGate(t *testing.T) *gate {
	g := &gate{t: t, reached: make(chan struct{}), opened: make(chan struct{})}
	g.reach, g.open = sync.OnceFunc(func() { close(g.reached) }), sync.OnceFunc(func() { close(g.opened) })
	return g
}

func (g *gate) pass() {
	g.reach()
	select {
	case <-g.opened:
	case <-g.t.Context().Done():
	}
}

func (g *gate) await() {
	g.t.Helper()
	await(g.t, "a gate to be reached", g.reached)
}

func await(t *testing.T, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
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

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s = %.200s, want %.200s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}
