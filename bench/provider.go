package main

import (
	"context"
	"fmt"
	"time"
)

const providerTarget = 200 * time.Microsecond // added at the median

func (b *bench) providerWorkloads() []workload {
	workloads := []workload{{name: "provider/latency", rounds: 60, run: b.withPlatform(b.providerLatency)}}
	for _, mix := range []struct{ percent, replicas int }{{1, 8}, {10, 8}, {1, 4}, {10, 4}} {
		workloads = append(workloads, workload{
			name: fmt.Sprintf("provider/mix/%d%%-long/%d-replicas", mix.percent, mix.replicas), rounds: 8, long: mix.replicas < 8,
			run: b.withPlatform(func(ctx context.Context, p *platform, rounds int) ([]row, error) {
				return providerMix(ctx, p, rounds, mix.replicas, float64(mix.percent)/100)
			}),
		})
	}
	return workloads
}

// providerLatency compares a trivial call through the platform with the same server called directly.
func (b *bench) providerLatency(ctx context.Context, p *platform, rounds int) (rows []row, err error) {
	var clients [straced]*client
	for a := range recorded {
		var stop func()
		if clients[a], stop, err = b.startSpinner(ctx); err != nil {
			return nil, err
		}
		defer stop()
	}
	if clients[recorded], err = dial(p.address); err != nil {
		return nil, err
	}
	defer func() { _ = clients[recorded].close() }()

	for _, granularity := range []string{"off", "dispatcher"} {
		if err := p.deploySpinner(granularity, 1, map[string]string{"granularity": granularity}); err != nil {
			return rows, err
		}
		var medians samples
		for a := range turns(rounds, straced) {
			target := map[bool]string{true: "/function/" + granularity}[a == recorded] + "/0"
			latencies := make([]float64, requestsPerTurn)
			for i := range latencies {
				if latencies[i], err = clients[a].time(postCall(target, fmt.Sprint("call-", i), `{"items":["tea","milk"]}`)); err != nil {
					return rows, err
				}
			}
			medians[a] = append(medians[a], median(latencies))
		}
		rows = append(rows, comparison{label: granularity, relation: excess, typical: true, target: float64(providerTarget)}.row(medians))
	}
	return rows, nil
}
