package main

import (
	"context"
	"math"
	"time"
)

var base = cell[product]{structs, kb, baseCallers, near}

func (l *lab) baseWorkload(callers int) workload[product] {
	return newWorkload(l, l.near, structs(kb), callers)
}

func (l *lab) targets() table {
	return table{
		title: "Targets",
		intro: `A 1 KB struct and 64 callers, unless the row says otherwise. Larder has its default options and copies each value for its caller.
Peers use goccy/go-json, or raw bytes; sturdyc takes no codec. Their local TTL is 5 s, which is what gives them Larder's bound on staleness
when messages are lost. recipe-autopipe is the recipe on go-redis's automatic pipelines. The ceiling is pipelined GET, with no decoding.
go-redis/cache has no batch read, and neither it nor sturdyc invalidates other instances.
In target/sync Larder syncs and reads its copies, and the ceiling is one plain GET after another.
A replay offers a trace at a fixed rate to 30 cold instances with 2 MiB each, over a source that takes 2 ms. Its CPU time includes Redis's,
and its heap includes the clients' buffers. The shorter it is, the less the peers pay for their local TTL.`,
		layout: sideBySide,
		rows: []row{
			base.hitRow(l, "target/hit", goal{bound: 2, of: bestPeer}),
			cell[[]byte]{blobs, kb, baseCallers, near}.hitRow(l, "target/hit-bytes", goal{bound: 0.7, of: ceilingName}),
			cell[product]{structs, kb, 1, near}.hitRow(l, "target/hit-one-caller", goal{bound: 0.9, of: bestPeer}),
			base.missRow(l, "target/miss", goal{bound: 2, of: recipeName}, goal{bound: 1, of: bestPeer}),
			l.batchRow(),
			l.roundTripsRow(),
			l.invalidateRow(),
			l.currentRow(),
			l.syncRow(),
			l.replayRow("orm-busy"),
			l.replayRow("web07"),
		},
	}
}

func (l *lab) batchers() []contender[product] {
	return contenders[product](l, larderName, recipeName, rueidisName, trackingName, sturdycName)
}

func (l *lab) batchRow() row {
	return row{
		name:     "target/getmany",
		measures: []measure{{unit: "batches of 100/s", goals: []goal{{bound: 2, of: bestPeer}}}},
		enter: func() ([]entrant, error) {
			w, all := l.baseWorkload(baseCallers), l.batchers()
			return field(all, func(c contender[product]) ([]float64, error) { return rateOf(w.hits(c, batchSize)) }), w.stock(all...)
		},
	}
}

// roundTripsRow counts a batch's round trips from outside, by making them so long that the rest of its time does not matter.
func (l *lab) roundTripsRow() row {
	const delay = 15 * time.Millisecond
	return row{
		name:     "target/getmany-round-trips",
		measures: []measure{{unit: "round trips", lower: true, goals: []goal{{bound: 1}}}},
		rounds:   1,
		enter: func() ([]entrant, error) {
			w, all := l.baseWorkload(1), l.batchers()
			w.pool = 3 * batchSize
			err := w.stock(all...)
			if err == nil {
				w.site, err = l.delayed(delay)
			}
			return field(all, func(c contender[product]) ([]float64, error) {
				fastest := unlimited
				_, err := w.using(c, func(in *instance[product]) (cost, error) {
					return w.fromRedis(batchSize, func() (int, error) {
						return drive(1, w.pool/batchSize, unlimited, func(ctx context.Context, i int64) error {
							start := time.Now()
							err := w.readMany(ctx, in, span(i*batchSize, batchSize))
							fastest = min(fastest, time.Since(start))
							return err
						})
					})
				})
				return []float64{math.Floor(float64(fastest) / float64(delay))}, err
			}), err
		},
	}
}
