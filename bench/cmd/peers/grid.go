package main

import "slices"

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
