package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sys/unix"
)

const fleetSize = 30

// fleet opens n of something, and gives them to f.
func fleet[T any](n int, open func() (T, error), stop func(T), f func([]T) ([]float64, error)) ([]float64, error) {
	all := make([]T, n)
	for i := range all {
		var err error
		if all[i], err = open(); err != nil {
			return nil, err
		}
		defer stop(all[i])
	}
	return f(all)
}

func (w workload[V]) instances(c contender[V], n int, f func([]*instance[V]) ([]float64, error)) ([]float64, error) {
	return fleet(n, func() (*instance[V], error) { return c.open(w.setup) }, func(in *instance[V]) { in.close() }, f)
}

func (w workload[V]) nodes(n int, change tweak[V], f func([]*node[V]) ([]float64, error)) ([]float64, error) {
	return fleet(n, func() (*node[V], error) { return openNode(w.setup, change) }, (*node[V]).close, f)
}

// reloads fails unless reading a key now goes to the source.
func (w workload[V]) reloads(in *instance[V], id int64) error {
	before := w.loads.Load()
	err := w.reader(in)(context.Background(), id)
	if err == nil && w.loads.Load() == before {
		err = fmt.Errorf("key %d outlived its invalidation", id)
	}
	return err
}

func (l *lab) invalidateRow() row {
	return row{
		name:     "target/invalidate",
		measures: []measure{{unit: "keys/s", goals: []goal{{bound: 1, of: recipeName}}}},
		enter: func() ([]entrant, error) {
			w := l.baseWorkload(baseCallers)
			w.pool /= 2 // each key has to be loaded first, which takes longer than the timed part
			return field(contenders[product](l, larderName, recipeName, rueidisName), func(c contender[product]) ([]float64, error) {
				if err := w.site.flush(); err != nil {
					return nil, err
				}
				return rateOf(w.using(c, func(in *instance[product]) (cost, error) {
					if err := w.readAll(in, baseCallers, 0, w.pool); err != nil {
						return cost{}, err
					}
					spent, err := w.loading(0, func() (int, error) { return drive(baseCallers, w.pool, l.turn, in.invalidate) })
					if err != nil {
						return spent, err
					}
					return spent, w.reloads(in, 0)
				}))
			}), nil
		},
	}
}

// await polls, with pauses that leave the CPU to others and are far shorter than time.Sleep's millisecond.
func await(what string, done func() bool) error {
	for start := time.Now(); !done(); {
		if time.Since(start) > 2*maxLag {
			return fmt.Errorf("gave up waiting for %s", what)
		}
		pause := unix.NsecToTimeval(20_000)
		_, _ = unix.Select(0, nil, nil, nil, &pause) // an interruption only shortens it
	}
	return nil
}

// spread has all the instances hold a key, and times its invalidation by one of them until none does.
func (w workload[V]) spread(all []*instance[V], writer int) (time.Duration, error) {
	ctx := context.Background()
	for _, in := range all {
		// The recipe's writer may yet hear its last message, and drop the copy.
		var err error
		held := await("a copy", func() bool { err = w.reader(in)(ctx, 0); return err != nil || in.copies() > 0 })
		if err = errors.Join(err, held); err != nil {
			return 0, err
		}
	}
	start := time.Now()
	if err := all[writer].invalidate(ctx, 0); err != nil {
		return 0, err
	}
	for _, in := range all {
		if err := await("an invalidation", func() bool { return in.copies() == 0 }); err != nil {
			return 0, err
		}
	}
	return time.Since(start), nil
}

func (l *lab) currentRow() row {
	turn := func(c contender[product]) ([]float64, error) {
		var revision atomic.Int64
		w := l.baseWorkload(1)
		value, equal := w.value, w.equal
		w.value = func(id int64) product { p := value(id); p.Revision = revision.Load(); return p }
		w.equal = func(a, b product) bool { return equal(a, b) && a.Revision == b.Revision }
		if err := w.site.flush(); err != nil {
			return nil, err
		}
		return w.instances(c, fleetSize, func(all []*instance[product]) ([]float64, error) {
			times := make([]float64, 1+l.turn/(500*time.Microsecond))
			for i := range times {
				d, err := w.spread(all, i%len(all))
				if err != nil {
					return nil, err
				}
				times[i] = d.Seconds() * 1e3
				revision.Add(1) // the next reads fail if any instance still has the old one
			}
			return []float64{quantile(times, 0.99), quantile(times, 0.5)}, nil
		})
	}
	return row{
		name:     "target/30-current",
		measures: []measure{{"ms at p99", true, []goal{{bound: 5}}}, {unit: "ms at p50", lower: true}},
		enter:    func() ([]entrant, error) { return field(contenders[product](l, larderName, recipeName), turn), nil },
	}
}

func (l *lab) syncRow() row {
	const reads = 50
	return row{
		name:     "target/sync",
		measures: []measure{{unit: "pages of 50 reads/s", goals: []goal{{bound: 20, of: ceilingName}}}},
		enter: func() ([]entrant, error) {
			w := l.baseWorkload(1)
			w.pool = reads
			err := w.stock(larderWith[product](larderName, nil), plain[product]())
			w.site = l.far
			pages := func(begin func(context.Context) error, in *instance[product]) ([]float64, error) {
				read := w.reader(in)
				page := func(ctx context.Context, _ int64) error {
					err := begin(ctx)
					for id := int64(0); id < reads && err == nil; id++ {
						err = read(ctx, id)
					}
					return err
				}
				if err := page(context.Background(), 0); err != nil {
					return nil, err
				}
				return rateOf(w.loading(0, func() (int, error) { return drive(1, endless, l.turn, page) }))
			}
			synced := func() ([]float64, error) {
				return w.nodes(1, nil, func(n []*node[product]) ([]float64, error) {
					figures, err := pages(n[0].store.Sync, n[0].instance())
					if misses := n[0].Stats().LocalMisses; err == nil && misses != reads {
						err = fmt.Errorf("%d local misses for %d keys", misses, reads)
					}
					return figures, err
				})
			}
			remote := func() ([]float64, error) {
				rdb := w.site.client(redis.UniversalOptions{})
				defer rdb.Close()
				return pages(func(context.Context) error { return nil }, &instance[product]{get: aside[product]{w.source, rdb}.get})
			}
			return []entrant{{larderName, synced}, {ceilingName, remote}}, err
		},
	}
}
