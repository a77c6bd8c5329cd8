package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	traceTarget = 5 * time.Second
	// A call that is twenty times as long may not take that much more memory.
	traceMemoryTarget = 512 << 20
	watchedRequests   = 3000
)

// traceWorkloads trace the calls that debugWorkloads debug, and watch the scheduler under a server that does little else than switch.
func (b *bench) traceWorkloads() (all []workload) {
	for _, each := range [][]string{
		{"go", b.program("debugged-go")},
		{"node", b.node, "functions/templates/node/index.js", "bench/workloads/debugged/node"},
		{"python", b.python, "-B", "functions/templates/python/index.py", "bench/workloads/debugged/python"},
	} {
		all = append(all, workload{name: "trace/" + each[0], rounds: 5, run: b.withStore(func(ctx context.Context, s *store, rounds int) ([]row, error) {
			return measureTracing(ctx, s, each[1:], rounds)
		})})
	}
	return append(all, workload{name: "trace/watch", rounds: 8, run: b.withStore(measureWatching)})
}

type analysis struct {
	wall, memory float64
	progress     int // remarks
}

// analyse runs a command with no keyframe cached.
func analyse(ctx context.Context, s *store, args ...string) (analysis, error) {
	if err := os.RemoveAll(s.home("cache")); err != nil {
		return analysis{}, err
	}
	var remarks bytes.Buffer
	cmd := s.command(ctx, s.bench.twoCores(), args...)
	cmd.Stdout, cmd.Stderr = nil, &remarks
	began := time.Now()
	if err := cmd.Run(); err != nil {
		return analysis{}, fmt.Errorf("reprise %s: %w\n%s", strings.Join(args, " "), err, &remarks)
	}
	return analysis{float64(time.Since(began)), float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10), strings.Count(remarks.String(), "%\n")}, nil
}

func measureTracing(ctx context.Context, s *store, argv []string, rounds int) ([]row, error) {
	short, long, err := recordFailures(ctx, s, argv)
	if err != nil {
		return nil, err
	}
	timeline := filepath.Join(s.dir, "call.json")
	commands := [armCount][]string{native: {"replay", "short"}, recorded: {"trace", "short", "-o", timeline}}
	var times samples
	var most float64
	for range rounds {
		for _, i := range rand.Perm(2) {
			a := []arm{native, recorded}[i]
			took, err := analyse(ctx, s, commands[a]...)
			if times[a], most = append(times[a], took.wall), max(most, took.memory); err != nil {
				return nil, err
			}
		}
	}
	longer, err := analyse(ctx, s, "trace", "long", "-o", timeline)
	if err == nil && longer.progress == 0 {
		err = errors.New("a long trace has shown no progress")
	}
	simulated, cacheErr := analyse(ctx, s, "cache", "short")
	return []row{
		figure{"tracing a call of " + formatNanoseconds(short), formatNanoseconds, float64(traceTarget)}.spreadRow(times[recorded]),
		comparison{label: "that, against its replay", typical: true}.row(times),
		figure{"its memory", formatBytes, traceMemoryTarget}.row(most),
		figure{fmt.Sprintf("memory for a call of %s, traced in %s", formatNanoseconds(long), formatNanoseconds(longer.wall)), formatBytes, traceMemoryTarget}.row(longer.memory),
		figure{label: "remarks on its progress", unit: formatCount}.row(float64(longer.progress)),
		figure{label: "simulating the caches for the short call", unit: formatNanoseconds}.row(simulated.wall),
	}, cmp.Or(err, cacheErr)
}

// measureWatching alternates in time, since the programs of a window run for all of the machine. Native is with none.
func measureWatching(ctx context.Context, s *store, rounds int) ([]row, error) {
	const window, notice = 3 * time.Second, 1800 * time.Millisecond
	cmd := s.record(ctx, s.bench.twoCores(), []string{s.bench.program("spin-go")}, "--name", "watched")
	cmd.Env = append(cmd.Env, "REPRISE_WATCH_ANOMALIES=false")
	server, err := startProcess(cmd)
	if err != nil {
		return nil, err
	}
	defer server.close()
	address, err := listenAddress(server)
	if err != nil {
		return nil, err
	}
	c, err := dial(address)
	if err != nil {
		return nil, err
	}
	defer c.close()
	var medians samples
	var resident [armCount]float64
	turn := func(a arm, after time.Duration) {
		time.Sleep(after)
		latencies, failure := keepBusy([]*client{c}, watchedRequests, func() []byte { return post("") })
		if err = cmp.Or(err, failure); err == nil {
			medians[a] = append(medians[a], median(latencies))
			resident[a], err = memory(cmd.Process.Pid, "VmHWM")
		}
	}
	turn(control, 0)
	before := resident[control]
	for medians[control] = nil; err == nil && len(medians[native]) < rounds; {
		_, err = s.run(ctx, ignore, "trace", "--function", "watched", "--watch", window.String())
		turn(recorded, notice)
		turn(native, window-notice+200*time.Millisecond)
	}
	if err != nil {
		return nil, err
	}
	return []row{
		comparison{label: "a trivial request, while the scheduler is watched", typical: true}.row(medians),
		figure{label: "the supervisor's peak memory, from " + formatBytes(before), unit: formatBytes}.row(resident[recorded]),
	}, nil
}
