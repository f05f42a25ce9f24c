package redisstore

import (
	"context"
	"slices"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/format"
	"github.com/larder/larder/internal/store"
)

// These tests invalidate a value and its part in one call, where that takes more than one step.

// joinBuilder returns a process whose loader builds some keys from others.
func (f *clusterFleet) joinBuilder(parts map[string]string, changes ...func(*options)) (p clusterProcess) {
	build := func(o *options) {
		o.Load = func(ctx context.Context, key string) (string, error) {
			if part, ok := parts[key]; ok {
				return p.Get(ctx, part)
			}
			return f.load(ctx, key)
		}
	}
	p = f.join(append([]func(*options){build}, changes...)...)
	p.store.cluster.underWay.await(f.t.Context(), "c", 0) // A new link makes loaders wait anyway.
	return p
}

// joinWriter returns a process whose scripts are loaded, so that it sends each step once.
func (f *clusterFleet) joinWriter() clusterProcess {
	p := f.join()
	check(f.t, p.Clear(f.t.Context()))
	p.awaitDebtsPaid()
	return p
}

// startInvalidation returns once every key but the last is deleted. The gate holds that one's step. Key i is on shard i.
func (f *clusterFleet) startInvalidation(writer clusterProcess, keys ...string) (*gate, *call) {
	late := writer.holdRequest(deletes(keys[len(keys)-1]))
	done := begin(f.t, func() (string, error) { return "", writer.Invalidate(f.t.Context(), keys...) })
	late.await()
	for i, key := range keys[:len(keys)-1] {
		f.awaitDeleted(i, key)
	}
	return late, done
}

func (f *clusterFleet) awaitDeleted(shard int, key string) {
	f.t.Helper()
	eventually(f.t, "the delete of "+key, func() bool {
		n, err := f.shards[shard].Do("exists", "larder:c:"+key)
		return err == nil && n == int64(0)
	})
}

func deletes(key string) matcher {
	return func(cmd redis.Cmder) bool { return cmd.Name() == "del" && cmd.Args()[1] == "larder:c:"+key }
}

func TestPageIsNotBuiltBetweenTheStepsOfAClusterInvalidation(t *testing.T) {
	for name, mode := range map[string]Mode{"hearing": PubSub, "deaf": TTLOnly} {
		t.Run(name, func(t *testing.T) {
			f := newClusterFleet(t, 0)
			page, product := f.keyOn(f.shards[0]), f.keyOn(f.shards[1])
			parts := map[string]string{page: product}
			writer, reader := f.joinWriter(), f.joinBuilder(parts)
			reader.wantGet(page, "v0")
			f.storeOptions.Mode = mode
			builder := f.joinBuilder(parts)

			f.write(product, "v1")
			late, done := f.startInvalidation(writer, page, product)
			rebuilt := builder.startGet(page)
			eventually(t, "the page's load", func() bool { return builder.Stats().Loads > 0 })
			builder.wantGet(product, "v0") // This copy is newer than the page's load, and outdated.
			// Without the wait it would be done by the time that these have returned.
			for range 10 {
				reader.sync()
			}
			late.open()
			done.want("")
			_, err := rebuilt.result()
			check(t, err)
			reader.sync()
			reader.wantGet(page, "v1")
		})
	}
}

func TestLoaderWhoseBreakerOpensForAMomentStillWaits(t *testing.T) {
	f := newClusterFleet(t, 0)
	page, product := f.keyOn(f.shards[0]), f.keyOn(f.shards[1])
	parts := map[string]string{page: product}
	writer, reader := f.joinWriter(), f.joinBuilder(parts)
	reader.wantGet(page, "v0")
	before, after := newGate(t), newGate(t)
	builder := f.joinBuilder(parts, func(o *options) {
		load := o.Load
		o.Load = func(ctx context.Context, key string) (string, error) {
			if key == page {
				before.pass()
				defer after.pass()
			}
			return load(ctx, key)
		}
	})
	n := builder.store.seatOf("larder:c:" + page).node
	builder.net.Deafen(f.shards[0].Addr)

	f.write(product, "v1")
	late, done := f.startInvalidation(writer, page, product)
	rebuilt := builder.startGet(page)
	before.await()
	for range failuresToOpen {
		n.breaker.record(errInjected)
	}
	before.open()
	after.await()
	late.open()
	done.want("")
	eventually(t, "the breaker to close", func() bool { return n.breaker.err() == nil })
	after.open()
	_, err := rebuilt.result()
	check(t, err)
	reader.sync()
	reader.wantGet(page, "v1")
}

func TestDeafLoaderWithNoLeaseDoesNotWait(t *testing.T) {
	f := newClusterFleet(t, 0)
	f.storeOptions.Mode = TTLOnly
	p := f.joinBuilder(nil)
	var link store.Link
	p.store.withShelf("c", func(s *shelf) { link = s.Link(leases{}) })
	ctx := watchedContext{t.Context(), func() { t.Error("it waited") }}
	if link.Sync(ctx) == nil {
		t.Error("a deaf process synced")
	}
}

type leases struct{}

func (leases) Leased() []*store.Ticket { return nil }

// watchedContext shows that something is about to block on it.
type watchedContext struct {
	context.Context
	onDone func()
}

func (c watchedContext) Done() <-chan struct{} {
	c.onDone()
	return c.Context.Done()
}

// Each round that outlasts the loaders' wait mends one more level of the chain.
func TestSlowClusterInvalidationIsRepeatedBeforeItReturns(t *testing.T) {
	f := newClusterFleet(t, 0)
	page, panel, product := f.keyOn(f.shards[0]), f.keyOn(f.shards[1]), f.keyOn(f.shards[2])
	writer, builder := f.joinWriter(), f.joinBuilder(map[string]string{page: panel, panel: product})
	builder.wantGet(page, "v0")

	f.write(product, "v1")
	late, done := f.startInvalidation(writer, page, panel, product)
	builder.sync()
	builder.wantGet(page, "v0")

	again := writer.holdRequest(deletes(panel))
	late.open()
	again.await()
	f.awaitDeleted(0, page)
	builder.sync()
	builder.wantGet(page, "v0")

	again.open()
	done.want("")
	equal(t, "left to the retry", writer.store.ledger.indebted.Load(), false)
	builder.sync()
	builder.wantGet(page, "v1")
}

// One primary's link may deliver the end before another's has delivered its step.
func TestEndHeardDuringASyncCallsForAnother(t *testing.T) {
	var u underWay
	before := u.ended.Load()
	equal(t, "with nothing heard", u.await(t.Context(), "c", before), false)
	u.note(nil, format.Message{Verb: format.VerbBegin, Cache: "c", Body: "id"})
	u.note(nil, format.Message{Verb: format.VerbEnd, Cache: "c", Body: "id"})
	equal(t, "with an end heard meanwhile", u.await(t.Context(), "c", before), true)
	equal(t, "with an end heard before", u.await(t.Context(), "c", u.ended.Load()), false)
}

func TestRetryKeepsTheKeysOfOneCallTogether(t *testing.T) {
	f := newFleet(t)
	writer := f.start()
	check(t, writer.Clear(t.Context())) // The scripts are loaded now.
	others := make([]string, namesPerMessage-1)
	for i := range others {
		others[i] = strconv.Itoa(i)
	}

	first := writer.holdRequest(runs(invalidateScript))
	wantErr(t, writer.Invalidate(cancelled(), "first"), larder.ErrPending)
	first.await()
	wantErr(t, writer.Invalidate(cancelled(), others...), larder.ErrPending)
	wantErr(t, writer.Invalidate(cancelled(), "product", "page"), larder.ErrPending)
	first.open()
	writer.awaitDebtsPaid()

	has := func(cmd redis.Cmder, key string) bool { return slices.Contains(cmd.Args(), any("larder:c:"+key)) }
	together := writer.sent(func(cmd redis.Cmder) bool { return has(cmd, "product") && has(cmd, "page") })
	equal(t, "scripts with both keys", len(together), 1)
}
