package main

import (
	"context"
	"fmt"
	"strconv"
)

const (
	callTarget   = 150 // nanoseconds that recording may add to a call
	callsPerTurn = 40_000
	// strace stops a process twice per call, so a full turn would take seconds.
	stracedCallsPerTurn = 400
)

// callWorkloads measure one call in a tight loop, which the program times itself.
func (b *bench) callWorkloads() []workload {
	var workloads []workload
	for _, loop := range []struct{ call, runtime string }{
		{"getppid", "glibc"},
		{"write", "musl"}, // linked statically
		{"getppid", "go"},
		{"clock_gettime", "glibc"},
	} {
		for _, where := range []placement{b.twoCores(), b.oneCore()} {
			t := trial{
				argv:    []string{b.program("calls-" + loop.runtime)},
				where:   where,
				warmUps: 2,
				attach: func(p *process, a arm) (driver, error) {
					return newCallDriver(p, a, loop.call), nil
				},
			}
			workloads = append(workloads, workload{
				name:   fmt.Sprintf("call/%s/%s/%s", loop.call, loop.runtime, where.name),
				rounds: 40,
				run: func(ctx context.Context, rounds int) ([]row, error) {
					r, err := b.runTrial(ctx, t, rounds)
					if err != nil {
						return nil, err
					}
					return callRows(r), nil
				},
			})
		}
	}
	return workloads
}

func callRows(r result) []row {
	return []row{
		comparison{label: "ratio", relation: ratio, typical: true}.row(r.mean),
		comparison{label: "added, median", relation: excess, typical: true, target: callTarget}.row(r.mean),
		comparison{label: "added, mean", relation: excess, target: callTarget}.row(r.mean),
		comparison{label: "added, CPU", relation: excess}.row(r.cpu),
		logRow(r.logBytes, "call"),
	}
}

// A callDriver speaks to one of the programs under workloads/.
type callDriver struct {
	process *process
	call    string
	count   int
}

func newCallDriver(p *process, a arm, call string) callDriver {
	if a == straced && call != "clock_gettime" { // strace does not see the vDSO
		return callDriver{p, call, stracedCallsPerTurn}
	}
	return callDriver{p, call, callsPerTurn}
}

func (d callDriver) turn() (timing, error) {
	if _, err := fmt.Fprintln(d.process.stdin, d.call, d.count); err != nil {
		return timing{}, err
	}
	line, err := d.process.readLine()
	if err != nil {
		return timing{}, err
	}
	elapsed, err := strconv.ParseFloat(line, 64)
	return timing{operations: d.count, mean: elapsed / float64(d.count)}, err
}

func (d callDriver) finish() error {
	return d.process.stdin.Close()
}
