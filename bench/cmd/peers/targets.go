package main

import (
	"context"
	"math"
	"slices"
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
go-redis/cache has no batch read, and neither it nor sturdyc invalidates other instances.`,
		layout: sideBySide,
		rows: []row{
			base.hitRow(l, "target/hit", goal{bound: 2, of: bestPeer}),
			cell[[]byte]{blobs, kb, baseCallers, near}.hitRow(l, "target/hit-bytes", goal{bound: 0.7, of: ceilingName}),
			cell[product]{structs, kb, 1, near}.hitRow(l, "target/hit-one-caller", goal{bound: 0.9, of: bestPeer}),
			base.missRow(l, "target/miss", goal{bound: 2, of: recipeName}, goal{bound: 1, of: bestPeer}),
			l.batchRow(),
			l.roundTripsRow(),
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

func (l *lab) grid() table {
	type point interface {
		hitRow(*lab, string, ...goal) row
		missRow(*lab, string, ...goal) row
	}
	points := []struct {
		name string
		point
	}{
		{"struct-100B", cell[product]{structs, 100, baseCallers, near}},
		{"struct-1KB", base},
		{"struct-64KB", cell[product]{structs, 64 * kb, baseCallers, near}},
		{"struct-1MB", cell[product]{structs, 1024 * kb, baseCallers, near}},
		{"bytes-100B", cell[[]byte]{blobs, 100, baseCallers, near}},
		{"bytes-1KB", cell[[]byte]{blobs, kb, baseCallers, near}},
		{"bytes-64KB", cell[[]byte]{blobs, 64 * kb, baseCallers, near}},
		{"bytes-1MB", cell[[]byte]{blobs, 1024 * kb, baseCallers, near}},
		{"callers-1", cell[product]{structs, kb, 1, near}},
		{"callers-1000", cell[product]{structs, kb, 1000, near}},
		{"1ms-added", cell[product]{structs, kb, baseCallers, far}},
		{"cluster", cell[product]{structs, kb, baseCallers, clustered}},
	}
	var hits, misses []row
	for _, p := range points {
		hits = append(hits, p.hitRow(l, "grid/hit/"+p.name))
		misses = append(misses, p.missRow(l, "grid/miss/"+p.name))
	}
	rows := slices.Concat(hits, misses)
	for i := range rows {
		rows[i].rounds = l.fewerRounds()
	}
	return table{
		title: "Grid",
		intro: `Redis hits and full misses, with one thing changed at a time from a 1 KB struct, 64 callers and one server on loopback.
The cluster has three primaries, which share the machine's CPUs with the callers. Each figure is from three turns in five of -rounds.`,
		layout: sideBySide,
		rows:   rows,
	}
}

// fewerRounds is for the rows that have no target and take long.
func (l *lab) fewerRounds() int { return (3*l.rounds + 4) / 5 }
