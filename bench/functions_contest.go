package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/imagebuild"
)

const (
	turnLength  = 20 * time.Millisecond // that a lasting server's turn has at least
	warmUpTime  = time.Second           // for each arm
	leastRounds = 8
	// cpuBlocks is into how many the rounds are grouped for CPU time, which is spent in batches and
	// partly counted in ticks.
	cpuBlocks = 12

	warmInterval     = 200 * time.Millisecond // between the starts of calls
	warmCallsPerTurn = 5
)

// A contest is one function in one mode, deployed once for each arm.
type contest struct {
	*bench
	function function
	mode     *mode
	targets  targets
	duration time.Duration // of its rounds, unless their number is given

	callers []*caller
}

// A caller makes one arm's calls.
type caller struct {
	*client
	path     string
	root     int // the process that has all of the arm's below it
	perTurn  int
	interval time.Duration
	ids      []string // of its calls

	cpu   time.Duration // at the last mark
	calls int           // since then
}

// A venue is what all contests share, so that images are unpacked and their programs analysed only once.
type venue struct {
	platform *platform
	website  *website
}

func (v *venue) open(b *bench) (err error) {
	if v.website == nil {
		v.website, err = startWebsite()
	}
	if v.platform == nil && err == nil {
		v.platform, err = b.startPlatform("--host-ports", v.website.port)
	}
	return err
}

func (v *venue) close() (err error) {
	if v.platform != nil {
		err = v.platform.stop()
	}
	if v.website != nil {
		err = errors.Join(err, v.website.Close())
	}
	*v = venue{}
	return err
}

func (c contest) run(ctx context.Context, rounds int) (_ []row, err error) {
	if os.Geteuid() != 0 {
		return needsRoot, nil
	} else if err := c.open(c.bench); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.platform.removeAll()) }()
	if c.function.furnish != nil {
		if err := c.function.furnish(ctx, c.platform); err != nil {
			return nil, err
		}
	}
	for a := range c.arms {
		stop, err := c.enter(ctx, a)
		if err != nil {
			return nil, fmt.Errorf("%v: %w", a, err)
		}
		defer stop()
	}
	return c.measure(ctx, rounds)
}

var deployedNames = [armCount]string{native: "native", control: "control", recorded: "recorded", straced: "straced"}

func (c *contest) enter(ctx context.Context, a arm) (stop func(), err error) {
	if a == underRR {
		return c.enterRR(ctx)
	}
	granularity, name := "off", deployedNames[a]
	adapt := func(i *imagebuild.Image) {
		i.Programs, i.Files = []string{strace[0]}, map[string]string{watchdog: c.program("fwatchdog")}
		c.mode.start(i, map[arm][]string{straced: strace}[a])
	}
	k := &caller{path: "/function/" + name, perTurn: 1}
	if a == recorded {
		if granularity = c.mode.granularity; c.mode == warm {
			adapt, k.perTurn, k.interval = nil, warmCallsPerTurn, warmInterval
		}
	}
	if err := c.platform.deployBuilt(ctx, name, c.function, granularity, adapt); err != nil {
		return nil, err
	} else if k.root = c.platform.shimOf(name); k.root == 0 {
		return nil, errors.New("the function has no shim")
	} else if k.client, err = dial(c.platform.address); err != nil {
		return nil, err
	}
	c.callers = append(c.callers, k)
	return func() { _ = k.close() }, nil
}

// enterRR starts the server outside the platform, whose containers get no performance counters. So only
// a lasting server in an interpreter, which calls no other function, has this arm.
func (c *contest) enterRR(ctx context.Context) (stop func(), err error) {
	argv := []string{c.python, "-B", "functions/templates/python/index.py", c.function.source}
	if strings.HasSuffix(c.function.source, "/node") {
		argv = []string{c.node, "functions/templates/node/index.js", c.function.source}
	}
	if inGo, _ := filepath.Glob(c.function.source + "/*.go"); c.mode != dispatcher || inGo != nil || c.function.name == "chain" {
		return func() {}, nil
	}
	cmd := c.command(ctx, underRR, c.oneCore(), argv)
	cmd.Env = slices.Concat(cmd.Env, c.platform.s3, []string{"BIND_ADDRESS=127.0.0.1", "PORT=0"})
	p, err := startProcess(cmd)
	if err != nil {
		return nil, err
	}
	d, err := newRequestDriver(p, underRR, 1)
	if err != nil {
		p.close()
		return nil, err
	}
	c.callers = append(c.callers, &caller{client: d.clients[0], path: "/", root: cmd.Process.Pid, perTurn: 1})
	return func() { _ = d.finish(); p.close() }, nil
}

func (c *contest) turn(k *caller) (timing, error) {
	latencies, elapsed := make([]float64, k.perTurn), time.Duration(0)
	for i := range latencies {
		query := c.function.query
		if c.function.fetches {
			query = "url=" + c.website.renew()
		}
		var err error
		if latencies[i], err = k.time(fmt.Appendf(nil, "GET %s?%s HTTP/1.1\r\nHost: localhost\r\n\r\n", k.path, query)); err != nil {
			return timing{}, err
		}
		k.ids, k.calls = append(k.ids, k.header.Get("X-Reprise-Invocation")), k.calls+1
		time.Sleep(k.interval - time.Since(k.sent))
		elapsed += max(k.interval, time.Duration(latencies[i]))
	}
	return timingOf(latencies, elapsed), nil
}

// warmUp also gives the turns their size, and returns the time that a round will take.
func (c *contest) warmUp() (round time.Duration, err error) {
	last := make([]timing, len(c.callers))
	for a, k := range c.callers {
		// A lasting server's JIT needs the same number of calls in each arm. At the warm pool's pace they would
		// take so long that the gateway hung up on the arms that wait.
		calls := 2
		if c.mode != warm {
			calls = max(calls, len(c.callers[native].ids))
		}
		for began := time.Now(); len(k.ids) < calls || arm(a) == native && time.Since(began) < warmUpTime; {
			if last[a], err = c.turn(k); err != nil {
				return 0, fmt.Errorf("%v: %w", arm(a), err)
			}
		}
	}
	scale := 1
	if c.mode != warm {
		scale += int(turnLength / last[native].elapsed)
	}
	for a, k := range c.callers {
		k.perTurn *= scale
		round += last[a].elapsed * time.Duration(scale)
	}
	return round, nil
}

// settle waits until the recorded arm's last call is stored.
func (c *contest) settle(ctx context.Context) (footprint, error) {
	ids := c.callers[recorded].ids
	for began := time.Now(); ; time.Sleep(300 * time.Millisecond) {
		listed, err := c.platform.store.list(ctx, "--limit", "1")
		if err != nil || time.Since(began) > patience {
			return footprint{}, errors.Join(errors.New("the last call is not listed"), err)
		} else if len(listed) == 1 && listed[0].ID == ids[len(ids)-1] && listed[0].Outcome != "running" {
			return c.platform.store.footprint(ctx)
		}
	}
}

// markCPU adds each arm's CPU time per call since the last mark.
func (c *contest) markCPU(to *samples) error {
	for a, k := range c.callers {
		used, err := cpuTime(family(k.root))
		if err != nil {
			return err
		}
		to[a] = append(to[a], float64(used-k.cpu)/float64(k.calls))
		k.cpu, k.calls = used, 0
	}
	return nil
}

func (c *contest) measure(ctx context.Context, rounds int) ([]row, error) {
	round, err := c.warmUp()
	if err != nil {
		return nil, err
	} else if rounds == 0 {
		rounds = max(leastRounds, int(c.duration/round))
	}
	before, err := c.settle(ctx)
	if err := errors.Join(err, c.markCPU(new(samples))); err != nil {
		return nil, err
	}
	var r result
	var after footprint
	first, blocks := len(c.callers[recorded].ids), min(rounds, cpuBlocks)
	for block := range blocks {
		for a := range turns((rounds+block)/blocks, arm(len(c.callers))) {
			t, err := c.turn(c.callers[a])
			if err := errors.Join(err, ctx.Err()); err != nil {
				return nil, fmt.Errorf("%v: %w", a, err)
			}
			r.add(a, t)
		}
		if block == blocks-1 {
			after, err = c.settle(ctx)
		}
		if err := errors.Join(err, c.markCPU(&r.cpu)); err != nil {
			return nil, err
		}
	}
	ids := c.callers[recorded].ids[first:]
	r.logBytes = after.since(before).total() / float64(len(ids))
	events, err := c.replayCall(ctx, ids[0])
	if err == nil && c.replay {
		_, err = c.replayCall(ctx, ids[len(ids)-1])
	}
	rows := append(c.targets.rows(r),
		figure{label: "events in a call", unit: formatCount}.row(events),
		figure{label: fmt.Sprintf("calls, in %d rounds", rounds), unit: formatCount}.row(float64(len(ids))))
	return rows, errors.Join(err, c.platform.store.checkNoGap(ctx))
}

// replayCall checks that a call is exact, and returns how many events it has.
func (c *contest) replayCall(ctx context.Context, id string) (events float64, err error) {
	var call struct {
		FirstEvent, LastEvent float64
		Replayed              bool
		Problem               string
	}
	output, err := c.platform.store.command(ctx, c.twoCores(), "show", "--json", id).Output()
	if err := errors.Join(err, json.Unmarshal(output, &call)); err != nil || !call.Replayed {
		return 0, errors.Join(fmt.Errorf("call %s does not replay: %s", id, call.Problem), err)
	}
	return call.LastEvent - call.FirstEvent + 1, nil
}
