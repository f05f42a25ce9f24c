package bench

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/larder/larder"
	"github.com/larder/larder/internal/testserver"
	"github.com/larder/larder/redisstore"
)

func storeOn(b *testing.B, server *testserver.Server) *redisstore.Store {
	b.Helper()
	store, err := redisstore.New(server.Client(), redisstore.Options{})
	check(b, err)
	b.Cleanup(func() { _ = store.Close() })
	return store
}

func tagAcme[K, V any](K, V) []string { return []string{"tenant:acme"} }

// BenchmarkInvalidationGroup times one call that voids every entry, with 30 instances listening.
// The entries are in Redis and spread over the instances, and are loaded afresh before each call.
func BenchmarkInvalidationGroup(b *testing.B) {
	type cache = *larder.Cache[int, int]
	const rounds = 3
	ctx := context.Background()
	calls := []struct {
		name string
		call func(cache) error
	}{
		{"tags", func(c cache) error { return c.InvalidateTags(ctx, "tenant:acme") }},
		{"clear", func(c cache) error { return c.Clear(ctx) }},
	}
	for _, entries := range []int{10, 50_000} {
		b.Run(strconv.Itoa(entries), func(b *testing.B) {
			fleet := newFleet(b, larder.Options[int, int]{TTL: time.Hour, Tags: tagAcme[int, int],
				LoadMany: func(_ context.Context, keys []int) (map[int]int, error) {
					values := make(map[int]int, len(keys))
					for _, key := range keys {
						values[key] = key
					}
					return values, nil
				}})
			keys := numbered.first(entries)
			for _, c := range calls {
				b.Run(c.name, func(b *testing.B) {
					var took []float64
					for b.Loop() {
						for range rounds {
							for i := 0; i < entries; i += 500 {
								_, err := fleet[i/500%instances].GetMany(ctx, keys[i:min(i+500, entries)])
								check(b, err)
							}
							expectHeld(b, fleet[0], true)
							liveHeap() // Or the filling's garbage would be collected during the call.
							began := time.Now()
							check(b, c.call(fleet[0]))
							took = append(took, millis(time.Since(began)))
							time.Sleep(50 * time.Millisecond) // A fill must not find copies that have yet to hear.
							expectHeld(b, fleet[0], false)
						}
					}
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(median(took), "median-ms")
				})
			}
		})
	}
}

func expectHeld(b *testing.B, c *larder.Cache[int, int], want bool) {
	b.Helper()
	_, held, err := c.Peek(context.Background(), 0)
	check(b, err)
	if held != want {
		b.Fatalf("an entry is held: %t, want %t", held, want)
	}
}

// BenchmarkInvalidationHit compares local hits without tags, with tags, and with tags while
// another tag is invalidated before each turn.
func BenchmarkInvalidationHit(b *testing.B) {
	ctx, store := context.Background(), newStore(b)
	keys, requests := numbered.first(small), numbered.zipf(small, 1<<16)
	open := func(name string, tags func(int, *row) []string) (*larder.Cache[int, *row], entrant) {
		cache, err := larder.New(larder.Options[int, *row]{
			Name: name, Store: store, TTL: localTTL, MaxEntries: 2 * small, ShareValues: true, Load: loadRow[int], Tags: tags,
		})
		check(b, err)
		b.Cleanup(func() { _ = cache.Close() })
		check(b, store.Sync(ctx))
		_, err = cache.GetMany(ctx, keys)
		check(b, err)
		return cache, entrant{name: name, job: repeat(requests, func(key int) bool {
			_, err := cache.Get(ctx, key)
			return err == nil
		})}
	}
	_, plain := open("plain", nil)
	_, tagged := open("tagged", tagAcme)
	cache, churned := open("churned", tagAcme)
	churned.settle = func() { expect(b, errors.Join(cache.InvalidateTags(ctx, "tenant:globex"), store.Sync(ctx))) }
	race(b, allHit, []entrant{plain, tagged, churned})
}
