package main

import "context"

// redisCosts is what decides how large a fleet one Redis can serve.
func (l *lab) redisCosts() table {
	costing := func(name, unit string, turn func(workload[product]) ([]float64, error)) row {
		return row{name: "redis/" + name, measures: cpuOnly(perUnitMeasures(unit)), rounds: l.fewerRounds(), enter: func() ([]entrant, error) {
			with := func(name string, callers int) entrant {
				return entrant{name, func() ([]float64, error) {
					figures, err := turn(l.baseWorkload(callers))
					return cpuOnly(figures), err
				}}
			}
			return []entrant{with("batched", baseCallers), with("lone", 1)}, nil
		}}
	}
	c := larderWith[product](larderName, nil)
	return table{
		title: "What Redis spends",
		intro: `CPU time, user and system, for a 1 KB struct. Commands are batched with 64 callers in one instance, and lone with one.
Invalidations to 30 instances include the writer's share. scale/instances-idle has the cost of an idle instance.`,
		layout: stacked("commands", "÷ batched", func(int) int { return 0 }),
		rows: []row{
			costing("hit", "read", func(w workload[product]) ([]float64, error) {
				if err := w.stock(c); err != nil {
					return nil, err
				}
				return perUnit(1)(w.hits(c, 1))
			}),
			costing("miss", "read", func(w workload[product]) ([]float64, error) { return perUnit(1)(w.misses(c)) }),
			costing("invalidate-1", "key", func(w workload[product]) ([]float64, error) { return w.fanOut(1) }),
			costing("invalidate-30", "key and subscriber", func(w workload[product]) ([]float64, error) { return w.fanOut(fleetSize) }),
			costing("sync", "call", func(w workload[product]) ([]float64, error) {
				return w.alone(nil, func(n *node[product]) ([]float64, error) {
					return perUnit(1)(w.repeat(func(ctx context.Context, _ int64) error { return n.store.Sync(ctx) }))
				})
			}),
		},
	}
}
