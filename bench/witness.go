package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

const (
	witnessTarget = 1.01
	// drainPause lets a supervisor catch up, so that a turn is charged with its own batches and no others.
	drainPause = 450 * time.Millisecond
)

// witnessWorkloads measure what the witness adds. Its tracepoint is on every system call of the machine, so it
// must not be loaded at all during another arm's turn. Each turn therefore has a `reprise record` of its own:
// with --witness in the recorded arm, and without in the two native ones.
//
// In witness/function that records the program which is timed. In witness/other it records an idle one,
// and what is timed is not recorded, and the same process throughout.
func (b *bench) witnessWorkloads() (workloads []workload) {
	loop := func(call string) func(*process, arm) (driver, error) {
		return func(p *process, a arm) (driver, error) { return newCallDriver(p, a, call), nil }
	}
	requests := func(count int, request string) func(*process, arm) (driver, error) {
		return func(p *process, a arm) (driver, error) {
			d, err := newRequestDriver(p, a, 1)
			return repeater{d, count, []byte(request)}, err
		}
	}
	matrix := []string{b.python, "-B", "functions/templates/python/index.py", "functions/matrix/python"}
	for _, subject := range []struct {
		name   string
		argv   []string
		attach func(*process, arm) (driver, error)
	}{
		{"write", []string{b.program("calls-glibc")}, loop("write")},
		{"echo-go", []string{b.program("echo-go")}, requests(3000, string(post(`{"order":1}`)))},
		{"matrix-python", matrix, requests(20, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")},
	} {
		t := trial{argv: subject.argv, env: []string{"BIND_ADDRESS=127.0.0.1", "PORT=0"}, where: b.oneCore(), warmUps: 1, attach: subject.attach}
		for _, whose := range []string{"function", "other"} {
			workloads = append(workloads, workload{
				name: fmt.Sprintf("witness/%s/%s", whose, subject.name), rounds: 20,
				run: b.withStore(func(ctx context.Context, s *store, rounds int) ([]row, error) {
					if t.store = s; os.Geteuid() != 0 {
						return []row{{label: "left out, as the witness needs root"}}, nil
					} else if whose == "other" {
						return b.timeBystander(ctx, t, rounds, subject.name == "write")
					}
					return b.timeWitnessed(ctx, t, rounds, subject.name == "write")
				}),
			})
		}
	}
	return workloads
}

// A repeater makes one request over and over.
type repeater struct {
	*requestDriver
	count   int
	request []byte
}

func (d repeater) turn() (timing, error) {
	began := time.Now()
	latencies, err := keepBusy(d.clients, d.count, func() []byte { return d.request })
	if err != nil {
		return timing{}, err
	}
	return timingOf(latencies, time.Since(began)), nil
}

func (t trial) startRecorded(ctx context.Context, a arm, argv []string) (*process, error) {
	cmd := t.store.record(ctx, t.where, argv, fmt.Sprint("--witness=", a == recorded))
	cmd.Env, cmd.Stderr = append(cmd.Env, t.env...), nil
	return startProcess(cmd)
}

// timeOnce adds one turn to a result.
func (c *contestant) timeOnce(r *result, a arm, pause time.Duration) error {
	time.Sleep(pause)
	if err := c.takeTurn(); err != nil {
		return err
	}
	time.Sleep(pause)
	if err := c.markCPU(); err != nil {
		return err
	}
	t, marks := c.timings[len(c.timings)-1], c.cpuMarks[len(c.cpuMarks)-2:]
	r.add(a, t)
	r.cpu[a] = append(r.cpu[a], float64(marks[1]-marks[0])/float64(t.operations))
	return nil
}

func (b *bench) timeWitnessed(ctx context.Context, t trial, rounds int, isLoop bool) ([]row, error) {
	var r result
	turn := func(a arm) error {
		p, err := t.startRecorded(ctx, a, t.argv)
		if err != nil {
			return err
		}
		defer p.close()
		c, err := t.warmUp(p, a)
		if err != nil {
			return err
		}
		return errors.Join(c.timeOnce(&r, a, drainPause), c.retire())
	}
	for a := range turns(rounds, straced) {
		if err := turn(a); err != nil {
			return nil, fmt.Errorf("%v: %w", a, err)
		}
	}
	return witnessRows(r, isLoop), t.store.checkWitnessed(ctx, rounds)
}

func (b *bench) timeBystander(ctx context.Context, t trial, rounds int, isLoop bool) ([]row, error) {
	cmd := b.place(ctx, t.where, t.argv)
	cmd.Env = append(cmd.Env, t.env...)
	p, err := startProcess(cmd)
	if err != nil {
		return nil, err
	}
	defer p.close()
	c, err := t.warmUp(p, native)
	if err != nil {
		return nil, err
	}
	var r result
	turn := func(a arm) error {
		idle, err := t.startRecorded(ctx, a, []string{"sh", "-c", "echo; read line; true"})
		if err != nil {
			return err
		}
		defer idle.close()
		if _, err := idle.readLine(); err != nil {
			return err
		}
		time.Sleep(drainPause)
		return errors.Join(c.timeOnce(&r, a, 0), idle.stdin.Close(), idle.wait())
	}
	for a := range turns(rounds, straced) {
		if err := turn(a); err != nil {
			return nil, fmt.Errorf("%v: %w", a, err)
		}
	}
	return witnessRows(r, isLoop), errors.Join(c.retire(), t.store.checkWitnessed(ctx, rounds))
}

// A loop of system calls is no function, so it has no target. It tells what each of them pays.
func witnessRows(r result, isLoop bool) []row {
	if isLoop {
		return []row{
			comparison{label: "added", relation: excess, typical: true}.row(r.mean),
			comparison{label: "added, CPU", relation: excess, typical: true}.row(r.cpu),
		}
	}
	return []row{
		comparison{label: "median", typical: true, target: witnessTarget}.row(r.median),
		comparison{label: "CPU", typical: true, target: witnessTarget}.row(r.cpu),
	}
}

// checkWitnessed guards against a witness that is cheap because it was not there.
func (s *store) checkWitnessed(ctx context.Context, recordings int) error {
	rules := s.home("witnessed.yaml")
	if err := os.WriteFile(rules, []byte("{id: witnessed, when: act.kind == 'run' && call.witnessed}"), 0o600); err != nil {
		return err
	}
	r, _, err := s.audit(ctx, "--no-replay", "--rules", rules)
	found := 0
	for _, f := range r.Findings {
		switch f.Rule {
		case "witnessed":
			found++
		case "disagreement", "tampering":
			err = errors.Join(err, errors.New(f.Message))
		}
	}
	if err == nil && (found != recordings || r.Coverage.Lost > 0) {
		return fmt.Errorf("%d of %d recordings are witnessed, and %d sightings lost", found, recordings, r.Coverage.Lost)
	}
	return err
}
