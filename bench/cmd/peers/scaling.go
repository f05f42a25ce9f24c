package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/larder/larder"
	"github.com/larder/larder/redisstore"
)

// perUnit gives elapsed time and both CPU times, in microseconds, for each of the n units of an operation.
func perUnit(n int) func(cost, error) ([]float64, error) {
	return func(c cost, err error) ([]float64, error) {
		c.ops *= n
		return []float64{c.each(c.wall), c.each(c.ownCPU), c.each(c.redisCPU)}, err
	}
}

func perUnitMeasures(unit string) []measure {
	return []measure{{unit: "µs/" + unit}, {unit: "own CPU µs/" + unit}, {unit: "Redis CPU µs/" + unit}}
}

// cpuOnly drops the elapsed time from perUnit's figures, or from its measures.
func cpuOnly[T any](all []T) []T { return all[min(1, len(all)):] }

func (l *lab) scaling() table {
	grow := func(name string, measures []measure, sizes []int, turn func(w workload[product], n int) ([]float64, error)) row {
		return row{name: "scale/" + name, measures: measures, rounds: l.fewerRounds(), enter: func() ([]entrant, error) {
			return mapped(sizes, func(n int) entrant {
				return entrant{strconv.Itoa(n), func() ([]float64, error) { return turn(l.baseWorkload(1), n) }}
			}), nil
		}}
	}
	entries, batches, tags := []int{1000, 10_000, 100_000}, []int{100, 1000, 10_000}, []int{1, 10, 100}
	caches, instances := []int{1, 10, 100, 1000}, []int{3, 30, 300}
	return table{
		title: "Scaling",
		intro: `One caller, and one dimension grown tenfold at each step. Costs are for each unit of work, so a growth well over 1 is a fault.
Rows of entries keep 100-byte structs in process memory only. All the instances run in this process.`,
		layout: stacked("size", "growth", func(i int) int { return i - 1 }),
		rows: []row{
			grow("entries-hit", []measure{{unit: "ns/read"}}, entries, func(w workload[product], n int) ([]float64, error) {
				w.shape = structs(100)
				return w.localHits(larderWith(larderName, localOnly), n)
			}),
			grow("entries-clear", []measure{{unit: "µs/call"}, {unit: "ns/entry"}}, entries, clearing),
			grow("getmany", perUnitMeasures("key"), batches, func(w workload[product], n int) ([]float64, error) {
				c := larderWith[product](larderName, nil)
				w.pool = batches[len(batches)-1]
				if err := w.stock(c); err != nil {
					return nil, err
				}
				return perUnit(n)(w.hits(c, n))
			}),
			grow("invalidate", perUnitMeasures("key"), batches, func(w workload[product], n int) ([]float64, error) {
				return w.alone(nil, func(node *node[product]) ([]float64, error) {
					return perUnit(n)(w.voiding(node, func(ctx context.Context, i int64) error { return node.Invalidate(ctx, span(i*int64(n), n)...) }))
				})
			}),
			grow("tags-hit", perUnitMeasures("tag"), tags, func(w workload[product], n int) ([]float64, error) {
				c := larderWith(larderName, tagged(n))
				w.pool = min(w.pool, 1000)
				if err := w.stock(c); err != nil {
					return nil, err
				}
				return perUnit(n)(w.hits(c, 1))
			}),
			grow("tags-miss", perUnitMeasures("tag"), tags, func(w workload[product], n int) ([]float64, error) {
				return perUnit(n)(w.misses(larderWith(larderName, tagged(n))))
			}),
			grow("tags-invalidated", perUnitMeasures("tag"), []int{10, 100, 1000, 10_000}, func(w workload[product], n int) ([]float64, error) {
				names := mapped(span(0, n), func(i int64) string { return tag(0, int(i)) })
				return w.alone(tagged(1), func(node *node[product]) ([]float64, error) {
					return perUnit(n)(w.voiding(node, func(ctx context.Context, _ int64) error { return node.InvalidateTags(ctx, names...) }))
				})
			}),
			grow("caches", []measure{{unit: "µs/Redis hit, 64 callers"}, {unit: "µs/Invalidate"}, {unit: "µs/Sync"}, {unit: "KiB of heap/cache"}}, caches, manyCaches),
			grow("instances-invalidate", perUnitMeasures("instance"), instances, func(w workload[product], n int) ([]float64, error) {
				return w.fanOut(n)
			}),
			grow("instances-idle", cpuOnly(perUnitMeasures("instance-second")), instances, func(w workload[product], n int) ([]float64, error) {
				figures, err := w.idle(n)
				return cpuOnly(figures), err
			}),
			grow("instances-cold-key", cpuOnly(perUnitMeasures("instance")), instances, coldKey),
		},
	}
}

func localOnly(o *options, _ *redisstore.Options) { o.Tiers = larder.LocalOnly }

func clearing(w workload[product], entries int) ([]float64, error) {
	w.shape = structs(100)
	return w.alone(localOnly, func(n *node[product]) ([]float64, error) {
		if err := w.readAll(n.instance(), baseCallers, 0, entries); err != nil {
			return nil, err
		}
		spent, err := w.loading(0, func() (int, error) { return 1, n.Clear(context.Background()) })
		return []float64{spent.wall * 1e6, spent.wall * 1e9 / float64(entries)}, errors.Join(err, w.reloads(n.instance(), 0))
	})
}

// manyCaches spreads the same work over more caches of one store. They keep no copies, so every read goes to Redis.
func manyCaches(w workload[product], count int) ([]float64, error) {
	return w.alone(nil, func(n *node[product]) ([]float64, error) {
		heap, opened := liveHeap(), 0
		open := func() (*larder.Cache[int64, product], error) {
			opened++
			return larder.New(options{
				Name: fmt.Sprint("cache", opened), Store: n.store, TTL: ttl, Tiers: larder.RedisOnly,
				Load: func(_ context.Context, id int64) (product, error) { return w.load(id), nil },
			})
		}
		return fleet(count, open, func(c *larder.Cache[int64, product]) { c.Close() }, func(all []*larder.Cache[int64, product]) ([]float64, error) {
			heap = liveHeap() - heap
			const keys = 2000
			read := func(ctx context.Context, i int64) error {
				id := i % keys
				return w.reader(&instance[product]{get: all[int(id)%count].Get})(ctx, id)
			}
			if _, err := drive(baseCallers, keys, unlimited, read); err != nil {
				return nil, err
			}
			busy := w
			busy.callers = baseCallers
			hits, hitErr := busy.repeat(read)
			writes, writeErr := w.repeat(func(ctx context.Context, i int64) error { return all[int(i)%count].Invalidate(ctx, i) })
			syncs, syncErr := w.repeat(func(ctx context.Context, _ int64) error { return n.store.Sync(ctx) })
			return []float64{hits.each(hits.wall), writes.each(writes.wall), syncs.each(syncs.wall), heap / kb / float64(count)},
				errors.Join(hitErr, writeErr, syncErr)
		})
	})
}

// fanOut times invalidations by one of n instances, until the last has applied them, for each instance.
func (w workload[V]) fanOut(n int) ([]float64, error) {
	return w.nodes(n, nil, func(all []*node[V]) ([]float64, error) {
		writer := all[0].instance()
		return perUnit(n)(w.loading(0, func() (int, error) {
			ops, err := drive(w.callers, endless, w.turn, writer.invalidate)
			_, syncErr := drive(n, n, unlimited, func(ctx context.Context, i int64) error { return all[i].store.Sync(ctx) })
			return ops, errors.Join(err, syncErr)
		}))
	})
}

// idle measures n instances that do nothing, for each instance and second. Redis's own timers are included.
func (w workload[V]) idle(n int) ([]float64, error) {
	return w.nodes(n, nil, func(all []*node[V]) ([]float64, error) {
		for _, node := range all {
			if err := w.readAll(node.instance(), 1, 0, 1); err != nil {
				return nil, err
			}
		}
		debug.FreeOSMemory() // so that no work on earlier garbage is counted
		// With the default turn this is two heartbeats.
		spent, err := w.timed(w.site, func() (int, error) { time.Sleep(20 * w.turn); return 1, nil })
		return perUnit(n)(cost{1, 1, spent.ownCPU / spent.wall, spent.redisCPU / spent.wall}, err)
	})
}

// coldKey has n instances miss the same key at once, and fails unless they share one load.
func coldKey(w workload[product], n int) ([]float64, error) {
	if err := w.site.flush(); err != nil {
		return nil, err
	}
	w.latency = 20 * time.Millisecond
	return w.nodes(n, nil, func(all []*node[product]) ([]float64, error) {
		herd := func(_ context.Context, id int64) error {
			_, err := drive(n, n, unlimited, func(ctx context.Context, i int64) error { return w.reader(all[i].instance())(ctx, id) })
			return err
		}
		if err := herd(context.Background(), -1); err != nil {
			return nil, err
		}
		figures, err := perUnit(n)(w.loading(1, func() (int, error) { return drive(1, endless, w.turn, herd) }))
		return cpuOnly(figures), err
	})
}
