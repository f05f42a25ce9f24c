package redisstore

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/larder/larder/internal/format"
)

func TestPageIsNotBuiltBetweenTheStepsOfAClusterInvalidation(t *testing.T) {
	for name, mode := range map[string]Mode{"hearing": PubSub, "deaf": TTLOnly} {
		t.Run(name, func(t *testing.T) {
			f := newClusterFleet(t, 0)
			page, product := f.keyOn(f.shards[0]), f.keyOn(f.shards[1])
			joinBuilder := func() (p clusterProcess) {
				p = f.join(func(o *options) {
					o.Load = func(ctx context.Context, key string) (string, error) {
						if key == page {
							return p.Get(ctx, product)
						}
						return f.load(ctx, key)
					}
				})
				return p
			}
			deletes := func(key string) matcher {
				return func(cmd redis.Cmder) bool { return cmd.Name() == "del" && cmd.Args()[1] == "larder:c:"+key }
			}
			writer := f.join()
			check(t, writer.Clear(t.Context())) // The scripts are loaded now.
			writer.awaitDebtsPaid()
			reader := joinBuilder()
			reader.wantGet(page, "v0")
			f.storeOptions.Mode = mode
			builder := joinBuilder()
			builder.store.cluster.underWay.await(t.Context(), "c", 0) // A new link makes loaders wait anyway.

			f.write(product, "v1")
			late := writer.holdRequest(deletes(product))
			done := begin(t, func() (string, error) { return "", writer.Invalidate(t.Context(), page, product) })
			late.await()
			eventually(t, "the page's step", func() bool {
				n, err := f.shards[0].Do("exists", "larder:c:"+page)
				return err == nil && n == int64(0)
			})
			rebuilt := builder.startGet(page)
			eventually(t, "the page's load", func() bool { return builder.Stats().Loads > 0 })
			_, err := builder.Get(t.Context(), product) // This copy is newer than the page's load, and outdated.
			check(t, err)
			// Without the wait it would be done by the time that these have returned.
			for range 10 {
				reader.sync()
			}
			late.open()
			done.want("")
			_, err = rebuilt.result()
			check(t, err)
			writer.awaitDebtsPaid()
			reader.sync()
			reader.wantGet(page, "v1")
		})
	}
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
