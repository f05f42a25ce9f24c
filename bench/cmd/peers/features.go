package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/larder/larder"
	"github.com/larder/larder/redisstore"
)

// localHits times one caller's reads of n keys that are in process memory, in nanoseconds.
func (w workload[V]) localHits(c contender[V], n int) ([]float64, error) {
	const run = 1000 // reads in an operation, to hide the cost of driving them
	spent, err := w.using(c, func(in *instance[V]) (cost, error) {
		held := in.copies()
		if err := w.readAll(in, baseCallers, 0, n); err != nil {
			return cost{}, err
		}
		if held = in.copies() - held; held != n {
			return cost{}, fmt.Errorf("process memory holds %d of %d keys", held, n)
		}
		return w.loading(0, func() (int, error) {
			return drive(1, endless, w.turn, func(ctx context.Context, i int64) error {
				for k := i * run; k < (i+1)*run; k++ {
					if _, err := in.get(ctx, k*7919%int64(n)); err != nil {
						return err
					}
				}
				return nil
			})
		})
	})
	return []float64{spent.each(spent.wall) * 1e3 / run}, err
}

// alone gives f a new Larder on an empty Redis.
func (w workload[V]) alone(change tweak[V], f func(*node[V]) ([]float64, error)) ([]float64, error) {
	if err := w.site.flush(); err != nil {
		return nil, err
	}
	return w.nodes(1, change, func(n []*node[V]) ([]float64, error) {
		figures, err := f(n[0])
		return figures, errors.Join(err, n[0].healthy())
	})
}

// repeat times a turn of an operation that loads nothing.
func (w workload[V]) repeat(op func(context.Context, int64) error) (cost, error) {
	return w.loading(0, func() (int, error) { return drive(w.callers, endless, w.turn, op) })
}

// voiding is repeat for an invalidation that covers key 0, which it checks.
func (w workload[V]) voiding(n *node[V], op func(context.Context, int64) error) (cost, error) {
	if err := w.readAll(n.instance(), 1, 0, 1); err != nil {
		return cost{}, err
	}
	spent, err := w.repeat(op)
	return spent, errors.Join(err, w.reloads(n.instance(), 0))
}

func (l *lab) features() table {
	entering := func(name, unit string, enter func(workload[product]) ([]entrant, error)) row {
		return row{name: "features/" + name, measures: []measure{{unit: unit}}, rounds: l.fewerRounds(), enter: func() ([]entrant, error) {
			return enter(l.baseWorkload(baseCallers))
		}}
	}
	return table{
		title:  "Larder's features",
		intro:  "A 1 KB struct and 64 callers, or one for local hits. Spans go through the SDK's batcher to an exporter that discards them.\nThe larderotel lines include one allocation for each read, to put the caller's span in its context.",
		layout: stacked("variant", "÷ the first", func(int) int { return 0 }),
		rows: []row{
			entering("local-hit", "ns", func(w workload[product]) ([]entrant, error) {
				return field(flavours(), func(c contender[product]) ([]float64, error) { return w.localHits(c, min(w.pool, 1000)) }), nil
			}),
			entering("redis-hit", "reads/s", func(w workload[product]) ([]entrant, error) {
				w.pool /= 2
				return field(flavours(), func(c contender[product]) ([]float64, error) { return rateOf(w.hits(c, 1)) }), w.stock(flavours()...)
			}),
			entering("miss", "reads/s", func(w workload[product]) ([]entrant, error) {
				return field(flavours(), func(c contender[product]) ([]float64, error) { return rateOf(w.misses(c)) }), nil
			}),
			entering("write", "calls/s", writes),
			entering("not-found", "reads/s", absences),
			entering("warm", "keys/s", warming),
		},
	}
}

func writes(w workload[product]) ([]entrant, error) {
	voids := func(name string, change tweak[product], op func(context.Context, *node[product], int64) error) entrant {
		return entrant{name, func() ([]float64, error) {
			return w.alone(change, func(n *node[product]) ([]float64, error) {
				return rateOf(w.voiding(n, func(ctx context.Context, i int64) error { return op(ctx, n, i) }))
			})
		}}
	}
	set := func(n *node[product]) ([]float64, error) {
		spent, err := w.repeat(func(ctx context.Context, id int64) error { return n.Set(ctx, id, w.value(id)) })
		return rateOf(spent, errors.Join(err, w.readAll(n.instance(), 1, 0, 1)))
	}
	return []entrant{
		voids("Invalidate", nil, func(ctx context.Context, n *node[product], i int64) error { return n.Invalidate(ctx, i) }),
		voids("InvalidateTags", tagged(3), func(ctx context.Context, n *node[product], i int64) error { return n.InvalidateTags(ctx, tag(i, 0)) }),
		voids("Clear", nil, func(ctx context.Context, n *node[product], _ int64) error { return n.Clear(ctx) }),
		{"Set", func() ([]float64, error) {
			return w.alone(func(o *options, _ *redisstore.Options) { o.Load = nil }, set)
		}},
	}, nil
}

func absences(w workload[product]) ([]entrant, error) {
	absent := func(o *options, _ *redisstore.Options) {
		o.NotFoundTTL = time.Minute
		o.Load = func(_ context.Context, id int64) (product, error) { w.load(id); return product{}, larder.ErrNotFound }
	}
	read := func(n *node[product], loadsEach, keys int) (cost, error) {
		return w.loading(loadsEach, func() (int, error) {
			return drive(w.callers, keys, w.turn, func(ctx context.Context, id int64) error {
				_, err := n.Get(ctx, id)
				if errors.Is(err, larder.ErrNotFound) {
					return nil
				}
				return errors.Join(fmt.Errorf("key %d was not reported absent", id), err)
			})
		})
	}
	// Each tier is timed on the keys that the one before it reached.
	from := func(name string, tier larder.Origin) entrant {
		return entrant{name, func() ([]float64, error) {
			return w.alone(absent, func(n *node[product]) ([]float64, error) {
				loaded, err := read(n, 1, w.pool)
				switch {
				case err != nil || tier == larder.FromSource:
					return rateOf(loaded, err)
				case tier == larder.FromMemory:
					return rateOf(read(n, 0, loaded.ops))
				}
				return w.nodes(1, absent, func(other []*node[product]) ([]float64, error) { return rateOf(read(other[0], 0, loaded.ops)) })
			})
		}}
	}
	return []entrant{from("from the source", larder.FromSource), from("from Redis", larder.FromRedis), from("from memory", larder.FromMemory)}, nil
}

func warming(w workload[product]) ([]entrant, error) {
	keys := span(0, w.pool/4)
	warm := func(n *node[product], loadsEach int) ([]float64, error) {
		return rateOf(w.loading(loadsEach, func() (int, error) { return len(keys), n.Warm(context.Background(), slices.Values(keys)) }))
	}
	return []entrant{
		{"from the source", func() ([]float64, error) {
			return w.alone(nil, func(n *node[product]) ([]float64, error) { return warm(n, 1) })
		}},
		{"from Redis", func() ([]float64, error) {
			return w.alone(nil, func(n *node[product]) ([]float64, error) {
				if err := w.readAll(n.instance(), baseCallers, 0, len(keys)); err != nil {
					return nil, err
				}
				return w.nodes(1, nil, func(other []*node[product]) ([]float64, error) { return warm(other[0], 0) })
			})
		}},
	}, nil
}
