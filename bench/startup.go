package main

import (
	"context"
	"fmt"
	"os"
	"time"
)

// startupWorkloads measure an interpreter that starts, does nothing and ends.
func (b *bench) startupWorkloads() []workload {
	var workloads []workload
	for _, interpreter := range []struct {
		language string
		argv     []string
	}{
		{"python", []string{b.python, "-c", "pass"}},
		{"node", []string{b.node, "-e", "0"}},
	} {
		for _, where := range []placement{b.twoCores(), b.oneCore()} {
			workloads = append(workloads, workload{
				name:   fmt.Sprintf("start/%s/%s", interpreter.language, where.name),
				rounds: 25,
				run: func(ctx context.Context, rounds int) ([]row, error) {
					return b.compareStartups(ctx, where, interpreter.argv, rounds)
				},
			})
		}
	}
	return workloads
}

func (b *bench) compareStartups(ctx context.Context, where placement, argv []string, rounds int) ([]row, error) {
	var wall, cpu samples
	for a := range turns(1+rounds, b.arms) {
		elapsed, used, err := b.timeRun(ctx, a, where, argv)
		if err != nil {
			return nil, fmt.Errorf("%v: %w", a, err)
		}
		wall[a] = append(wall[a], float64(elapsed))
		cpu[a] = append(cpu[a], float64(used))
	}
	// The first round fills the kernel's caches and Reprise's.
	for a := range b.arms {
		wall[a], cpu[a] = wall[a][1:], cpu[a][1:]
	}
	return []row{
		comparison{label: "median", relation: ratio, typical: true}.row(wall),
		comparison{label: "CPU", relation: ratio}.row(cpu),
	}, nil
}

// timeRun runs argv to its end. The CPU time covers the children that the arm waited for.
func (b *bench) timeRun(ctx context.Context, a arm, where placement, argv []string) (wall, cpu time.Duration, err error) {
	defer os.RemoveAll(b.recording())
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	cmd := b.command(ctx, a, where, argv)
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return 0, 0, err
	}
	return time.Since(start), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), nil
}
