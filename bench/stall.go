package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"
)

// A pair is a slow request, which only computes, and a trivial one that is sent into it.
const (
	slowRequestTime = 300 * time.Millisecond // natively
	slowHeadStart   = 30 * time.Millisecond
	warmUpPairs     = 5

	stallTarget   = float64(20 * time.Millisecond) // that recording may add to the trivial request
	pairLogTarget = 100_000                        // bytes
)

// stallWorkloads measure how long a thread that makes no event holds up the others.
func (b *bench) stallWorkloads() []workload {
	const python = "bench/workloads/stall/server.py"
	var workloads []workload
	for _, server := range []struct {
		name string
		argv []string
	}{
		{"python/loop", []string{b.python, python, "loop"}},
		{"python/pbkdf2", []string{b.python, python, "pbkdf2"}},
		{"node/pbkdf2", []string{b.node, "bench/workloads/stall/server.js"}},
		{"go/loop", []string{b.program("stall-go")}},
	} {
		workloads = append(workloads, workload{
			name:   fmt.Sprintf("stall/%s/%s", server.name, b.oneCore().name),
			rounds: 20,
			run: func(ctx context.Context, rounds int) ([]row, error) {
				return b.compareStalls(ctx, server.argv, rounds)
			},
		})
	}
	return workloads
}

func (b *bench) compareStalls(ctx context.Context, argv []string, rounds int) ([]row, error) {
	steps, err := b.calibrate(ctx, argv)
	if err != nil {
		return nil, fmt.Errorf("calibrate: %w", err)
	}
	t := trial{argv: argv, where: b.oneCore(), attach: func(p *process, a arm) (driver, error) {
		return newStallDriver(p, a, steps)
	}}

	// The first pair must not profit from what Reprise learned in an earlier workload.
	if err := os.RemoveAll(b.home()); err != nil {
		return nil, err
	}
	first, err := b.runTrial(ctx, t, 1)
	if err != nil {
		return nil, fmt.Errorf("first pair: %w", err)
	}
	t.warmUps = warmUpPairs
	warm, err := b.runTrial(ctx, t, rounds)
	if err != nil {
		return nil, err
	}
	return slices.Concat(warmPairRows(warm), firstPairRows(first)), nil
}

func warmPairRows(r result) []row {
	growth := logRow(r.logBytes, "pair")
	exact := estimate{r.logBytes, r.logBytes, r.logBytes}
	growth.verdict = fmt.Sprintf("%d KB: %s", pairLogTarget/1000, verdict(exact, pairLogTarget))
	return []row{
		comparison{label: "added, median", relation: excess, typical: true, target: stallTarget}.row(r.mean),
		comparison{label: "added, max", relation: excess, target: stallTarget}.worstRow(r.mean),
		comparison{label: "slow request", relation: ratio, typical: true}.row(r.background),
		growth,
	}
}

func firstPairRows(r result) []row {
	growth := logRow(r.logBytes, "pair")
	growth.label = "first: log"
	return []row{
		comparison{label: "first: added", relation: excess}.worstRow(r.mean),
		comparison{label: "first: slow", relation: ratio}.worstRow(r.background),
		growth,
	}
}

// calibrate finds the steps that take slowRequestTime natively. It uses a server of its own, so
// that those of the trials start cold.
func (b *bench) calibrate(ctx context.Context, argv []string) (steps int, err error) {
	p, err := startProcess(b.command(ctx, native, b.oneCore(), argv))
	if err != nil {
		return 0, err
	}
	defer p.close()
	address, err := listenAddress(p)
	if err != nil {
		return 0, err
	}
	c, err := dial(address)
	if err != nil {
		return 0, err
	}
	defer c.close()

	for steps = 1000; ; steps *= 2 {
		var times [3]float64
		for i := range times {
			if times[i], err = c.time(post(strconv.Itoa(steps))); err != nil {
				return 0, err
			}
		}
		if share := median(times[:]) / float64(slowRequestTime); share > 0.25 {
			return int(float64(steps) / share), nil
		}
	}
}

// A stallDriver sends one pair per turn, over two connections.
type stallDriver struct {
	*requestDriver // for the trivial request
	slow           *client
	steps          int
}

func newStallDriver(p *process, a arm, steps int) (driver, error) {
	trivial, err := newRequestDriver(p, a, 1)
	if err != nil {
		return nil, err
	}
	slow, err := dial(trivial.address)
	return stallDriver{trivial, slow, steps}, err
}

func (d stallDriver) turn() (timing, error) {
	var slow float64
	slowDone := make(chan error)
	go func() {
		var err error
		slow, err = d.slow.time(post(strconv.Itoa(d.steps)))
		slowDone <- err
	}()
	time.Sleep(slowHeadStart)
	trivial, err := d.clients[0].time(post("0"))
	err = errors.Join(err, <-slowDone)
	return timing{operations: 1, median: trivial, mean: trivial, background: slow}, err
}

func (d stallDriver) finish() error {
	return errors.Join(d.slow.close(), d.requestDriver.finish())
}
