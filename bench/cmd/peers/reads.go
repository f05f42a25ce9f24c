package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	baseCallers = 64
	batchSize   = 100
)

// A workload times contenders on one kind of value at one site.
//
// A pass opens a new instance and reads each key at most once, so no read can be a local hit.
type workload[V any] struct {
	*lab
	setup[V]
	pool int // keys in a pass
}

func newWorkload[V any](l *lab, s *site, values shape[V], callers int) workload[V] {
	return workload[V]{l, setup[V]{&source[V]{shape: values}, s, defaultMemory, callers, l.timeout}, min(l.keys, defaultMemory/values.size)}
}

func (w workload[V]) reader(in *instance[V]) func(context.Context, int64) error {
	return func(ctx context.Context, id int64) error {
		v, err := in.get(ctx, id)
		if err != nil {
			return err
		}
		return w.check(id, v)
	}
}

func (w workload[V]) readMany(ctx context.Context, in *instance[V], ids []int64) error {
	values, err := in.getMany(ctx, ids)
	for i := 0; i < len(ids) && err == nil; i++ {
		err = w.check(ids[i], values[i])
	}
	return err
}

// readAll reads n keys from first on, untimed.
func (w workload[V]) readAll(in *instance[V], callers int, first int64, n int) error {
	read := w.reader(in)
	_, err := drive(callers, n, unlimited, func(ctx context.Context, i int64) error { return read(ctx, first+i) })
	return errors.Join(err, in.settled())
}

// using gives f a new instance whose connections are open.
func (w workload[V]) using(c contender[V], f func(*instance[V]) (cost, error)) (cost, error) {
	in, err := c.open(w.setup)
	if err != nil {
		return cost{}, err
	}
	defer in.close()
	n := 4 * w.callers
	if err := w.readAll(in, w.callers, -int64(n), n); err != nil {
		return cost{}, err
	}
	return f(in)
}

// loading times work, and fails unless each of its operations made that many loads.
func (w workload[V]) loading(loadsEach int, work func() (int, error)) (cost, error) {
	before := w.loads.Load()
	c, err := w.timed(w.site, work)
	if loads := int(w.loads.Load() - before); err == nil && loads != loadsEach*c.ops {
		err = fmt.Errorf("%d operations made %d loads, not %d", c.ops, loads, loadsEach*c.ops)
	}
	return c, err
}

// stock puts the pool in Redis, once for each format.
func (w workload[V]) stock(all ...contender[V]) error {
	stocked := map[string]bool{}
	for _, c := range all {
		if stocked[c.format] {
			continue
		}
		stocked[c.format] = true
		callers := min(baseCallers, max(2, 2048*kb/w.size))
		if _, err := w.using(c, func(in *instance[V]) (cost, error) { return cost{}, w.readAll(in, callers, 0, w.pool) }); err != nil {
			return fmt.Errorf("filling Redis through %s: %w", c.name, err)
		}
	}
	return nil
}

// fromRedis times reads of keysEach keys, and fails unless Redis answered for all of them.
func (w workload[V]) fromRedis(keysEach int, work func() (int, error)) (cost, error) {
	before, err := w.site.sum("stats", "keyspace_hits")
	if err != nil {
		return cost{}, err
	}
	c, err := w.loading(0, work)
	if err != nil {
		return c, err
	}
	after, err := w.site.sum("stats", "keyspace_hits")
	if hits := int(after - before); err == nil && hits < c.ops*keysEach {
		err = fmt.Errorf("%d keys were read, but Redis counted %d hits", c.ops*keysEach, hits)
	}
	return c, err
}

// hits times local misses that Redis answers, in batches of n keys. It needs stock.
func (w workload[V]) hits(c contender[V], n int) (cost, error) {
	return w.passes(func(left time.Duration) (cost, error) {
		return w.using(c, func(in *instance[V]) (cost, error) {
			op := w.reader(in)
			if n > 1 {
				op = func(ctx context.Context, i int64) error { return w.readMany(ctx, in, span(i*int64(n), n)) }
			}
			return w.fromRedis(n, func() (int, error) { return drive(w.callers, w.pool/n, left, op) })
		})
	})
}

// misses times reads that go to the source and fill Redis.
func (w workload[V]) misses(c contender[V]) (cost, error) {
	return w.passes(func(left time.Duration) (cost, error) {
		if err := w.site.flush(); err != nil {
			return cost{}, err
		}
		spent, err := w.using(c, func(in *instance[V]) (cost, error) {
			return w.loading(1, func() (int, error) {
				n, err := drive(w.callers, w.pool, left, w.reader(in))
				return n, errors.Join(err, in.settled())
			})
		})
		if err != nil {
			return spent, err
		}
		return spent, w.filled(c, spent.ops)
	})
}

// filled checks that another instance finds the last of n keys in Redis.
func (w workload[V]) filled(c contender[V], n int) error {
	in, err := c.open(w.setup)
	if err != nil {
		return err
	}
	defer in.close()
	before, last := w.loads.Load(), min(n, 4)
	if err = w.readAll(in, 1, int64(n-last), last); err == nil && w.loads.Load() != before {
		err = errors.New("the last values loaded did not reach Redis")
	}
	return err
}

// ceiling times go-redis pipelines of plain GETs, with as many in flight as there are callers, and decodes nothing.
// They go in two pipelines, so that the client and Redis work at once.
func (w workload[V]) ceiling() (cost, error) {
	rdb := w.site.client(redis.UniversalOptions{})
	defer rdb.Close()
	lanes := min(2, w.callers)
	depth := w.callers / lanes
	op := func(ctx context.Context, i int64) error {
		pipe := rdb.Pipeline()
		for k := range int64(depth) {
			pipe.Get(ctx, redisKey((i*int64(depth)+k)%int64(w.pool)))
		}
		_, err := pipe.Exec(ctx) // a missing key is an error
		return err
	}
	if _, err := drive(lanes, 2*lanes, unlimited, op); err != nil {
		return cost{}, err
	}
	c, err := w.fromRedis(depth, func() (int, error) { return drive(lanes, endless, w.turn, op) })
	c.ops *= depth
	return c, err
}

const endless = 1 << 30

func rateOf(c cost, err error) ([]float64, error) { return []float64{c.rate()}, err }

// field enters each contender with the same kind of turn.
func field[V any](all []contender[V], turn func(contender[V]) ([]float64, error)) []entrant {
	return mapped(all, func(c contender[V]) entrant {
		return entrant{c.name, func() ([]float64, error) { return turn(c) }}
	})
}

// A cell is one point of the grid. Its values are built when its row runs.
type cell[V any] struct {
	shape         func(size int) shape[V]
	size, callers int
	at            place
}

func (c cell[V]) row(l *lab, name string, goals []goal, enter func(workload[V], []contender[V]) ([]entrant, error)) row {
	return row{name: name, measures: []measure{{unit: "reads/s", goals: goals}}, enter: func() ([]entrant, error) {
		s, err := c.at(l)
		if err != nil {
			return nil, err
		}
		return enter(newWorkload(l, s, c.shape(c.size), c.callers), contenders[V](l))
	}}
}

func (c cell[V]) hitRow(l *lab, name string, goals ...goal) row {
	return c.row(l, name, goals, func(w workload[V], all []contender[V]) ([]entrant, error) {
		entrants := field(all, func(c contender[V]) ([]float64, error) { return rateOf(w.hits(c, 1)) })
		if l.contenders.MatchString(ceilingName) {
			entrants = append(entrants, entrant{ceilingName, func() ([]float64, error) { return rateOf(w.ceiling()) }})
			all = append(all, plain[V]())
		}
		return entrants, w.stock(all...)
	})
}

func (c cell[V]) missRow(l *lab, name string, goals ...goal) row {
	return c.row(l, name, goals, func(w workload[V], all []contender[V]) ([]entrant, error) {
		return field(all, func(c contender[V]) ([]float64, error) { return rateOf(w.misses(c)) }), nil
	})
}
