package main

import (
	"context"
	"fmt"
)

const spawnsPerTurn = 10

// spawnWorkloads measure Python's subprocess.run, whose cost should not grow with the heap.
func (b *bench) spawnWorkloads() []workload {
	var workloads []workload
	for _, heap := range []struct{ name, megabytes string }{{"small", "0"}, {"500MB", "500"}} {
		t := trial{
			argv:    []string{b.python, "bench/workloads/spawn/spawn.py", heap.megabytes},
			where:   b.oneCore(),
			warmUps: 2,
			attach: func(p *process, _ arm) (driver, error) {
				return callDriver{p, "/bin/true", spawnsPerTurn}, nil
			},
		}
		workloads = append(workloads, workload{
			name:   fmt.Sprintf("spawn/python/%s/%s", heap.name, t.where.name),
			rounds: 25,
			run: func(ctx context.Context, rounds int) ([]row, error) {
				r, err := b.runTrial(ctx, t, rounds)
				if err != nil {
					return nil, err
				}
				return spawnRows(r), nil
			},
		})
	}
	return workloads
}

// spawnRows has no CPU time, which would lack that of the children.
func spawnRows(r result) []row {
	return []row{
		comparison{label: "ratio", relation: ratio, typical: true}.row(r.mean),
		comparison{label: "added, median", relation: excess, typical: true}.row(r.mean),
		comparison{label: "added, mean", relation: excess}.row(r.mean),
		logRow(r.logBytes, "spawn"),
	}
}
