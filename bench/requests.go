package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const requestsPerTurn = 300

// A server is one of the programs under functions/.
type server struct {
	name    string
	argv    []string
	warmUps int
}

func (b *bench) echoServers() []server {
	return []server{
		{"python", []string{b.python, "functions/echo/python/server.py"}, 3},
		{"node", []string{b.node, "functions/echo/node/server.js"}, 30}, // until the JIT is done
		{"go", []string{b.program("echo-go")}, 3},
	}
}

// requestWorkloads measure the echo servers as they are left on: recorded into a store. The client
// is on the other core.
func (b *bench) requestWorkloads() []workload {
	var workloads []workload
	for _, server := range b.echoServers() {
		for _, connections := range []int{1, 8} {
			t := trial{argv: server.argv, where: b.oneCore(), warmUps: server.warmUps}
			t.attach = func(p *process, a arm) (driver, error) { return newRequestDriver(p, a, connections) }
			workloads = append(workloads, b.storedTrial(fmt.Sprintf("request/%s/%d-at-once", server.name, connections), t, 150, echoTargets.rows))
		}
	}
	return workloads
}

// idleWorkloads measure the same servers after a few calls, while they get no more.
func (b *bench) idleWorkloads() []workload {
	var workloads []workload
	for _, server := range b.echoServers() {
		t := trial{argv: server.argv, where: b.oneCore(), attach: func(p *process, a arm) (driver, error) {
			d, err := newRequestDriver(p, a, 1)
			if err == nil {
				_, err = d.turn()
			}
			return idleDriver{d, time.Second / time.Duration(b.arms)}, err
		}}
		workloads = append(workloads, b.storedTrial("idle/"+server.name, t, 20, func(r result) []row {
			return []row{comparison{label: "CPU a second", relation: excess}.row(r.cpu)}
		}))
	}
	return workloads
}

// An idleDriver lets time pass, so that a round takes a second.
type idleDriver struct {
	*requestDriver
	share time.Duration
}

func (d idleDriver) turn() (timing, error) {
	time.Sleep(d.share)
	return timing{operations: 1}, nil
}

func (b *bench) storedTrial(name string, t trial, rounds int, rows func(result) []row) workload {
	return workload{name: name, rounds: rounds, run: b.withStore(func(ctx context.Context, s *store, rounds int) ([]row, error) {
		t.store = s
		r, err := b.runTrial(ctx, t, rounds)
		if err != nil {
			return nil, err
		}
		return rows(r), nil
	})}
}

// A requestDriver keeps one request in flight on each of its connections to an echo server.
type requestDriver struct {
	address netip.AddrPort
	clients []*client
	pid     int // who is to get SIGTERM
	sent    int
}

func newRequestDriver(p *process, a arm, connections int) (*requestDriver, error) {
	address, err := listenAddress(p)
	if err != nil {
		return nil, err
	}
	d := &requestDriver{address: address, pid: p.cmd.Process.Pid}
	if a >= straced { // a tracer passes no signal on
		members := family(d.pid)
		d.pid = members[len(members)-1]
	}
	for range connections {
		c, err := dial(address)
		if err != nil {
			return nil, err
		}
		d.clients = append(d.clients, c)
	}
	return d, nil
}

// listenAddress reads a server's first line.
func listenAddress(p *process) (netip.AddrPort, error) {
	banner, err := p.readLine()
	if err != nil {
		return netip.AddrPort{}, err
	}
	address, err := netip.ParseAddrPort(strings.TrimPrefix(banner, "listening on "))
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("unexpected first line %q", banner)
	}
	return address, nil
}

func (d *requestDriver) turn() (timing, error) {
	began := time.Now()
	latencies, err := keepBusy(d.clients, requestsPerTurn, func() []byte {
		// Bodies differ, as real ones do: identical ones would compress to nothing in the log.
		d.sent++
		token := uint64(d.sent) * 0x9e3779b97f4a7c15
		return post(fmt.Sprintf(`{"order":%d,"token":"%016x","items":["tea","milk"]}`, d.sent, token))
	})
	if err != nil {
		return timing{}, fmt.Errorf("request %d: %w", d.sent, err)
	}
	return timingOf(latencies, time.Since(began)), nil
}

func (d *requestDriver) finish() (err error) {
	for _, c := range d.clients {
		err = errors.Join(err, c.close())
	}
	return errors.Join(err, unix.Kill(d.pid, unix.SIGTERM))
}
