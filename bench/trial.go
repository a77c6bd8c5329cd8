package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// settleTime lets a supervisor finish its last batch before its costs are read. It stores logs
// about once a second.
const settleTime = 1500 * time.Millisecond

// A trial compares long-lived processes, one per arm, that all stay alive between their turns.
type trial struct {
	argv    []string
	where   placement
	warmUps int // turns per arm that are not measured
	attach  func(*process, arm) (driver, error)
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
	background   float64 // of what the turn ran beside the operation, if anything
}

// A result holds a trial's costs per operation.
type result struct {
	median, mean, background, cpu samples // in nanoseconds
	logBytes                      float64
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
	var contestants [armCount]*contestant
	for a := range armCount {
		p, err := startProcess(b.command(ctx, a, t.where, t.argv))
		if err != nil {
			return result{}, err
		}
		defer p.close()
		if contestants[a], err = t.warmUp(p, a); err != nil {
			return result{}, fmt.Errorf("%v: %w", a, err)
		}
	}
	time.Sleep(settleTime)
	logBefore, err := b.logSize()
	if err != nil {
		return result{}, err
	}

	for a := range turns(rounds) {
		if err := contestants[a].takeTurn(); err != nil {
			return result{}, fmt.Errorf("%v: %w", a, err)
		}
	}

	time.Sleep(settleTime)
	logAfter, err := b.logSize()
	if err != nil {
		return result{}, err
	}
	for a, c := range contestants {
		if err := c.retire(); err != nil {
			return result{}, fmt.Errorf("%v: %w", arm(a), err)
		}
	}
	if b.replay {
		err = b.checkReplay(ctx, contestants[recorded].output.Bytes())
	}
	return summarize(contestants, logAfter-logBefore), err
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

func summarize(contestants [armCount]*contestant, logGrowth int64) result {
	var r result
	var operations [armCount]int
	for a, c := range contestants {
		for i, t := range c.timings {
			cpu := c.cpuMarks[i+1] - c.cpuMarks[i]
			r.median[a] = append(r.median[a], t.median)
			r.mean[a] = append(r.mean[a], t.mean)
			r.background[a] = append(r.background[a], t.background)
			r.cpu[a] = append(r.cpu[a], float64(cpu)/float64(t.operations))
			operations[a] += t.operations
		}
	}
	r.logBytes = float64(logGrowth) / float64(operations[recorded])
	return r
}

// logSize returns the size of the recording's logs and pages, without the files that they map.
func (b *bench) logSize() (int64, error) {
	var size int64
	files := filepath.Join(b.recording(), "files")
	err := filepath.WalkDir(b.recording(), func(path string, entry fs.DirEntry, err error) error {
		if path == files {
			return fs.SkipDir
		}
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	})
	return size, err
}

// checkReplay guards against a recorder that is fast because it has stopped recording.
func (b *bench) checkReplay(ctx context.Context, want []byte) error {
	cmd := exec.CommandContext(ctx, b.reprise, "replay", b.recording())
	cmd.Env = b.environment()
	cmd.Stderr = os.Stderr
	got, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("replay: %w", err)
	}
	if !bytes.Equal(got, want) {
		return errors.New("the replay's output differs from the recorded output")
	}
	return nil
}
