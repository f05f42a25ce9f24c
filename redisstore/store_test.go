package redisstore

import (
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
)

func TestNewNamesWhatItRefuses(t *testing.T) {
	addr := miniredis.RunT(t).Addr()
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer client.Close()
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()

	for want, tc := range map[string]struct {
		client redis.UniversalClient
		opts   Options
	}{
		"nil":             {(*redis.Client)(nil), Options{}},
		"*redis.Ring":     {ring, Options{}},
		"Options.Prefix":  {client, Options{Prefix: "a:b"}},
		"Options.MaxLag":  {client, Options{MaxLag: 5}},
		"Options.Timeout": {client, Options{Timeout: -time.Second}},
	} {
		if _, err := New(tc.client, tc.opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q in it", err, want)
		}
	}
}

func TestNameIsUsedOncePerStore(t *testing.T) {
	f := newFleet(t)
	a := f.start()
	opts := options{Name: "c", Store: a.store, TTL: time.Hour}
	if _, err := larder.New(opts); err == nil || !strings.Contains(err.Error(), "same Name") {
		t.Fatalf("error = %v", err)
	}
	check(t, a.Close())
	open(t, a.store, opts)
}

// This is the one test of the scripts that needs no server installed.
func TestWorksOnMiniredis(t *testing.T) {
	addr := miniredis.RunT(t).Addr()
	f := &fleet{t: t, rows: map[string]string{"k": "v0"}}
	var all []*process
	for range 2 {
		client := redis.NewClient(&redis.Options{Addr: addr})
		t.Cleanup(func() { _ = client.Close() })
		p := &process{t: t, wire: newWire(t, client)}
		var err error
		p.store, err = New(client, Options{Timeout: time.Hour, Logger: quiet})
		check(t, err)
		t.Cleanup(func() { _ = p.store.Close() })
		p.awaitLink()
		p.Cache = open(t, p.store, options{Name: "c", Load: f.load})
		all = append(all, p)
	}

	load := f.holdLoad()
	calls := herd(all, 1, "k", load)
	load.open()
	calls[1].want("v0")
	f.write("k", "v1")
	all[0].invalidate("k")
	all[1].sync()
	all[1].wantGet("k", "v1")
	all[0].wantGet("k", "v1")
	f.wantLoads(2)
}
