package redisstore

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
)

// These tests are about what runs on the goroutine of the caller who starts a flight.

type hookedCodec struct{ onDecode func() }

func (hookedCodec) Name() string                                { return "hooked" }
func (hookedCodec) Append(dst []byte, v string) ([]byte, error) { return append(dst, v...), nil }

func (c hookedCodec) Decode(data []byte) (string, error) {
	c.onDecode()
	return string(data), nil
}

// startDecoding returns a process that finds the keys in Redis, and runs onDecode for each.
func (f *fleet) startDecoding(onDecode func(), keys ...string) *process {
	filler := f.start(func(o *options) { o.Codec = hookedCodec{} })
	for _, key := range keys {
		f.write(key, "v")
		filler.wantGet(key, "v")
	}
	return f.start(func(o *options) { o.Codec = hookedCodec{onDecode} })
}

func TestCallerThatUnwindsLeavesTheKeyReadable(t *testing.T) {
	var struck atomic.Bool
	a := newFleet(t).startDecoding(func() {
		if !struck.Swap(true) {
			runtime.Goexit()
		}
	}, "k")
	a.startGet("k").want("")
	a.wantGet("k", "v")
}

func TestBatchThatUnwindsLeavesItsEarlierKeysReadable(t *testing.T) {
	f := newFleet(t)
	f.write("a", "v")
	var calls atomic.Int32
	a := f.start(func(o *options) {
		o.LoadContext = func(ctx context.Context) context.Context {
			if calls.Add(1) == 2 {
				runtime.Goexit()
			}
			return ctx
		}
	})
	begin(t, func() (string, error) {
		_, err := a.GetMany(t.Context(), []string{"a", "b"})
		return "", err
	}).want("")
	a.startGet("a").want("v")
}

func TestCallerWhoGivesUpDecodesNoMore(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	later := newGate(t)
	a := newFleet(t).startDecoding(func() {
		if ctx.Err() != nil {
			later.pass()
		}
		cancel()
	}, "a", "b")
	begin(t, func() (string, error) {
		_, err := a.GetMany(ctx, []string{"a", "b"})
		return "", err
	}).wantErr(context.Canceled)
	later.open()
	a.wantGet("b", "v")
}
