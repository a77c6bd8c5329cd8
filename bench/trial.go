package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// A trial compares long-lived processes, one per arm, that all stay alive between their turns.
type trial struct {
	argv     []string
	env      []string // beside the bare environment
	where    placement
	store    *store // for the recorded arm, which otherwise writes a plain folder
	warmUps  int    // turns per arm that are not measured
	noStrace bool   // leaves out strace and rr
	attach   func(*process, arm) (driver, error)
}

// A driver makes one arm's process do the operation under test.
type driver interface {
	turn() (timing, error)
	// finish tells the process to end.
	finish() error
}

// A timing describes one turn. Its times are in nanoseconds per operation.
type timing struct {
	operations   int
	median, mean float64
	latencies    []float64     // of each, if they were timed singly
	elapsed      time.Duration // for them all, likewise
	background   float64       // of what the turn ran beside the operation, if anything
}

func timingOf(latencies []float64, elapsed time.Duration) timing {
	return timing{operations: len(latencies), median: median(latencies), mean: mean(latencies), latencies: latencies, elapsed: elapsed}
}

// A result holds a trial's costs per operation.
type result struct {
	median, mean, background, cpu samples               // in nanoseconds
	rate                          samples               // a second
	latencies                     [armCount][][]float64 // by round
	logBytes                      float64
	growth                        footprint // of all the turns
}

// A contestant is one arm of a running trial.
type contestant struct {
	*process
	driver
	pids     []int
	timings  []timing
	cpuMarks []time.Duration // CPU time used before each turn, and after the last
}

func (b *bench) runTrial(ctx context.Context, t trial, rounds int) (result, error) {
	defer os.RemoveAll(b.recording())
	var into destination = folder{b}
	if t.store != nil {
		into = t.store
	}
	arms := b.arms
	if t.noStrace {
		arms = straced
	}
	contestants := make([]*contestant, arms)
	for a := range arms {
		cmd := b.command(ctx, a, t.where, t.argv)
		if a == recorded && t.store != nil {
			cmd = t.store.record(ctx, t.where, t.argv)
		}
		cmd.Env = append(cmd.Env, t.env...)
		p, err := startProcess(cmd)
		if err != nil {
			return result{}, err
		}
		defer p.close()
		if contestants[a], err = t.warmUp(p, a); err != nil {
			return result{}, fmt.Errorf("%v: %w", a, err)
		}
	}
	before, err := settledFootprint(ctx, into)
	if err != nil {
		return result{}, err
	}

	for a := range turns(rounds, arms) {
		if err := contestants[a].takeTurn(); err != nil {
			return result{}, fmt.Errorf("%v: %w", a, err)
		}
	}

	after, err := settledFootprint(ctx, into)
	if err != nil {
		return result{}, err
	}
	for a, c := range contestants {
		if err := c.retire(); err != nil {
			return result{}, fmt.Errorf("%v: %w", arm(a), err)
		}
	}
	if t.store != nil {
		err = t.store.checkNoGap(ctx)
	}
	if b.replay && err == nil {
		err = checkReplay(ctx, into, contestants[recorded].output.Bytes())
	}
	return summarize(contestants, after.since(before)), err
}

func (t trial) warmUp(p *process, a arm) (*contestant, error) {
	d, err := t.attach(p, a)
	if err != nil {
		return nil, err
	}
	for range t.warmUps {
		if _, err := d.turn(); err != nil {
			return nil, err
		}
	}
	return &contestant{process: p, driver: d, pids: family(p.cmd.Process.Pid)}, nil
}

func (c *contestant) markCPU() error {
	used, err := cpuTime(c.pids)
	c.cpuMarks = append(c.cpuMarks, used)
	return err
}

func (c *contestant) takeTurn() error {
	if err := c.markCPU(); err != nil {
		return err
	}
	t, err := c.turn()
	c.timings = append(c.timings, t)
	return err
}

func (c *contestant) retire() error {
	if err := errors.Join(c.markCPU(), c.finish()); err != nil {
		return err
	}
	return c.wait()
}

func (r *result) add(a arm, t timing) {
	r.median[a], r.mean[a] = append(r.median[a], t.median), append(r.mean[a], t.mean)
	r.background[a], r.latencies[a] = append(r.background[a], t.background), append(r.latencies[a], t.latencies)
	r.rate[a] = append(r.rate[a], float64(t.operations)/t.elapsed.Seconds())
}

func summarize(contestants []*contestant, growth footprint) result {
	r := result{growth: growth}
	var operations [armCount]int
	for a, c := range contestants {
		for i, t := range c.timings {
			cpu := c.cpuMarks[i+1] - c.cpuMarks[i]
			r.add(arm(a), t)
			r.cpu[a] = append(r.cpu[a], float64(cpu)/float64(t.operations))
			operations[a] += t.operations
		}
	}
	r.logBytes = growth.logs / float64(operations[recorded])
	return r
}

// checkReplay guards against a recorder that is fast because it has stopped recording.
func checkReplay(ctx context.Context, d destination, want []byte) error {
	got, err := d.replayWhole(ctx)
	if err == nil && !bytes.Equal(got, want) {
		err = errors.New("the replay's output differs from the recorded output")
	}
	return err
}
