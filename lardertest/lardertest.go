// Package lardertest gives a test several instances of a service that share a cache, with no
// server to install and no port.
//
// Each instance is a real [redisstore.Store], connected in memory to a Redis that is emulated
// in the test's process by miniredis. Leases, tags and invalidations run the code and the scripts
// that they run in production. A fleet that is made inside [testing/synctest.Test] follows that clock.
package lardertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/netfault"
	"github.com/larder/larder/redisstore"
)

const (
	// patience is long so that a busy machine is not taken for an outage. A cut does not wait for it.
	patience = 30 * time.Second
	// pollInterval paces the wait for a store's own retries, which nothing outside it can hurry.
	pollInterval = 2 * time.Millisecond
)

// Fleet is a set of instances, numbered from 0, that share one Redis and share it with no other fleet.
// Call its methods from the test's own goroutine: they end the test when they fail.
type Fleet struct {
	tb        testing.TB
	instances []*instance
}

type instance struct {
	store   *redisstore.Store
	network netfault.Network
	cut     bool
}

// New returns a fleet of n connected instances, which is closed when the test ends.
// The caches that use it stay the test's to close.
//
// Every store gets opts, with two other defaults: Timeout is 30 seconds, and Logger writes to the
// test's output. Mode must be PubSub, since miniredis has no tracking and TTLOnly has no Sync.
func New(tb testing.TB, n int, opts redisstore.Options) *Fleet {
	tb.Helper()
	if n < 1 {
		tb.Fatalf("lardertest: a fleet needs at least 1 instance, not %d", n)
	}
	if opts.Mode != redisstore.PubSub {
		tb.Fatal("lardertest: Options.Mode must be PubSub; test the other modes against a real Redis")
	}
	opts.Timeout = cmp.Or(opts.Timeout, patience)
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.NewTextHandler(newOutput(tb), nil))
	}
	server, err := newServer()
	if err != nil {
		tb.Fatalf("lardertest: %v", err)
	}
	tb.Cleanup(server.close)

	f := &Fleet{tb: tb}
	for i := range n {
		in := new(instance)
		client := redis.NewClient(server.clientOptions(&in.network))
		tb.Cleanup(func() { _ = client.Close() }) // It fails only on connections that were cut.
		own := opts
		own.Logger = opts.Logger.With("instance", i)
		if in.store, err = redisstore.New(client, own); err != nil {
			tb.Fatalf("lardertest: %v", err)
		}
		tb.Cleanup(func() {
			// A test may end with an instance that is cut off and still owes invalidations.
			if err := in.store.Close(); err != nil && !in.cut {
				tb.Errorf("lardertest: instance %d: %v", i, err)
			}
		})
		f.instances = append(f.instances, in)
	}
	f.Sync()
	return f
}

// Store returns the store of instance i, for its caches' Options.Store.
func (f *Fleet) Store(i int) *redisstore.Store {
	f.tb.Helper()
	return f.instance(i).store
}

// Sync waits until every instance that is not cut off has delivered the invalidations that it owes,
// and has applied those of the others. Call it between a write on one instance and a read on another.
func (f *Fleet) Sync() {
	f.tb.Helper()
	// The test's own context has ended by the time that its cleanups run.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	// The second round hears what was delivered during the first.
	for range 2 {
		for i, in := range f.instances {
			if err := in.settle(ctx); err != nil {
				f.tb.Fatalf("lardertest: instance %d is not current after %v: %v", i, patience, err)
			}
		}
	}
}

// Cut breaks the connections of instance i, and fails its new ones, until Restore.
// Its invalidations then return ErrPending, its misses go to its loader, and its copies last MaxLag at most.
func (f *Fleet) Cut(i int) {
	f.tb.Helper()
	in := f.instance(i)
	in.cut = true
	in.network.Refuse("")
}

// Restore connects instance i again, and then waits as Sync does. Outside synctest that can
// take a second, since the store finds its own way back.
func (f *Fleet) Restore(i int) {
	f.tb.Helper()
	in := f.instance(i)
	in.network.Heal("")
	in.cut = false
	f.Sync()
}

func (f *Fleet) instance(i int) *instance {
	f.tb.Helper()
	if i < 0 || i >= len(f.instances) {
		f.tb.Fatalf("lardertest: there is no instance %d; the fleet has 0 to %d", i, len(f.instances)-1)
	}
	return f.instances[i]
}

// settle waits until the instance is current, unless it is cut off or the test has closed its store.
func (in *instance) settle(ctx context.Context) error {
	for !in.cut {
		err := in.store.Sync(ctx)
		if owed := in.store.Stats().Owed; err == nil && owed > 0 {
			err = fmt.Errorf("it owes %d invalidations", owed)
		}
		if err == nil || errors.Is(err, larder.ErrClosed) {
			break
		} else if ctx.Err() != nil {
			return err
		}
		time.Sleep(pollInterval)
	}
	return nil
}
