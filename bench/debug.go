package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reprise-faas/reprise/internal/dapclient"
)

const (
	debuggedTime    = 100 * time.Millisecond
	countedTime     = 2 * time.Second // long enough that starting the command and the replay matters little
	firstStopTarget = 3 * time.Second
	stepBackTarget  = 300 * time.Millisecond
	countingTarget  = 6
	stepsBack       = 20
	warmUps         = 8
)

// debugWorkloads debug a call that computes for 100 ms in the user's own loops and in libraries, and then fails.
func (b *bench) debugWorkloads() (all []workload) {
	for name, argv := range map[string][]string{
		"python": {b.python, "-B", "functions/templates/python/index.py", "bench/workloads/debugged/python"},
		"node":   {b.node, "functions/templates/node/index.js", "bench/workloads/debugged/node"},
		"go":     {b.program("debugged-go")},
	} {
		all = append(all, workload{name: "debug/" + name, rounds: 5, run: b.withStore(func(ctx context.Context, s *store, rounds int) ([]row, error) {
			return measureDebugging(ctx, s, argv, rounds)
		})})
	}
	slices.SortFunc(all, func(a, b workload) int { return cmp.Compare(a.name, b.name) })
	return all
}

// recordFailures makes the calls short and long, and returns how long each took.
func recordFailures(ctx context.Context, s *store, argv []string) (short, long float64, err error) {
	cmd := s.record(ctx, s.bench.twoCores(), argv)
	cmd.Env, cmd.Stderr = append(cmd.Env, "PORT=0", "BIND_ADDRESS=127.0.0.1"), nil
	server, err := startProcess(cmd)
	if err != nil {
		return 0, 0, err
	}
	defer server.close()
	line, err := server.readLine()
	address, parseErr := netip.ParseAddrPort(strings.TrimPrefix(line, "listening on "))
	if err := cmp.Or(err, parseErr); err != nil {
		return 0, 0, err
	}
	c, err := dial(address)
	if err != nil {
		return 0, 0, err
	}
	defer c.close()
	size, took := 100.0, float64(debuggedTime)
	call := func(id string, wanted time.Duration) {
		if size *= float64(wanted) / took; err == nil {
			began := time.Now()
			_, _, err = c.exchange(postCall(fmt.Sprintf("/?size=%.0f", size), id, ""))
			took = float64(time.Since(began))
		}
	}
	for i := range warmUps {
		call(fmt.Sprint("warm-", i), debuggedTime)
	}
	call("short", debuggedTime)
	short = took
	call("long", countedTime)
	if err = cmp.Or(err, cmd.Process.Signal(syscall.SIGTERM)); err == nil {
		_ = server.wait() // a Go server dies of the signal
	}
	return short, took, err
}

func measureDebugging(ctx context.Context, s *store, argv []string, rounds int) ([]row, error) {
	short, long, err := recordFailures(ctx, s, argv)
	if err != nil {
		return nil, err
	}
	var firstStops, steps []float64
	var replays samples
	for range rounds {
		// No session may profit from the keyframes that an earlier one has cached.
		if err := os.RemoveAll(s.home("cache")); err != nil {
			return nil, err
		}
		first, each, err := debugOnce(ctx, s)
		if firstStops, steps = append(firstStops, first), append(steps, each...); err != nil {
			return nil, err
		} else if _, err := s.run(ctx, ignore, "replay", "long"); err != nil { // which caches one for both arms
			return nil, err
		}
		for _, i := range rand.Perm(2) {
			took, err := s.run(ctx, ignore, []string{"replay", "long", "--count"}[:2+i]...)
			if err != nil {
				return nil, err
			}
			a := []arm{native, recorded}[i]
			replays[a] = append(replays[a], took.wall)
		}
	}
	return []row{
		figure{"first stop in a call of " + formatNanoseconds(short), formatNanoseconds, float64(firstStopTarget)}.spreadRow(firstStops),
		figure{fmt.Sprintf("a step back, of %d in a row", stepsBack), formatNanoseconds, float64(stepBackTarget)}.spreadRow(steps),
		comparison{label: "counting a call of " + formatNanoseconds(long) + ", against its replay", typical: true, target: countingTarget}.row(replays),
	}, nil
}

// debugOnce times what an editor waits for: each stop, with its stack and its locals.
func debugOnce(ctx context.Context, s *store) (first float64, steps []float64, err error) {
	began := time.Now()
	p, err := startProcess(s.command(ctx, s.bench.twoCores(), "debug", "short", "--dap"))
	if err != nil {
		return 0, nil, err
	}
	defer p.close()
	c, thread := dapclient.New(p.lines, p.stdin), 0
	var departure error
	c.Output = func(_, text string) {
		if strings.Contains(text, "departs") {
			departure = errors.New(text)
		}
	}
	move := func(request, reason string) error {
		stop, err := c.Move(request, map[string]int{"threadId": thread})
		if thread = stop.ThreadId; err != nil || stop.Reason != reason {
			return cmp.Or(err, fmt.Errorf("%s stops for %s: %s", request, stop.Reason, stop.Text))
		}
		frames, err := c.Stack(thread)
		if err != nil {
			return err
		}
		locals, err := c.Locals(frames[0].Id)
		if err == nil {
			_, err = c.Variables(locals)
		}
		return err
	}
	if err = c.Launch(); err == nil {
		err = move("configurationDone", "exception")
	}
	for first = float64(time.Since(began)); err == nil && len(steps) < stepsBack; {
		began = time.Now()
		err = move("stepBack", "step")
		steps = append(steps, float64(time.Since(began)))
	}
	if err = cmp.Or(err, departure, p.stdin.Close()); err == nil {
		err = p.wait()
	}
	return first, steps, err
}
