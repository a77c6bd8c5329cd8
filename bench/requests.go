package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	requestTarget   = 1.10 // recorded over native
	requestsPerTurn = 300
)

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
		t := trial{argv: server.argv, where: b.oneCore(), warmUps: server.warmUps}
		t.attach = func(p *process, a arm) (driver, error) { return newRequestDriver(p, a) }
		workloads = append(workloads, workload{
			name:   fmt.Sprintf("request/%s/%s", server.name, t.where.name),
			rounds: 100,
			run: b.withStore(func(ctx context.Context, s *store, rounds int) ([]row, error) {
				t.store = s
				r, err := b.runTrial(ctx, t, rounds)
				if err != nil {
					return nil, err
				}
				return requestRows(r), nil
			}),
		})
	}
	return workloads
}

func requestRows(r result) []row {
	return []row{
		comparison{label: "p50", relation: ratio, typical: true, target: requestTarget}.row(r.median),
		comparison{label: "mean", relation: ratio, target: requestTarget}.row(r.mean),
		comparison{label: "CPU", relation: ratio, target: requestTarget}.row(r.cpu),
		logRow(r.logBytes, "request"),
	}
}

// A requestDriver sends an echo server one request after another, over one connection.
type requestDriver struct {
	address netip.AddrPort
	client  *client
	pid     int // who is to get SIGTERM
	sent    int
}

func newRequestDriver(p *process, a arm) (*requestDriver, error) {
	address, err := listenAddress(p)
	if err != nil {
		return nil, err
	}
	d := &requestDriver{address: address, pid: p.cmd.Process.Pid}
	if a == straced { // strace passes no signal on
		members := family(d.pid)
		d.pid = members[len(members)-1]
	}
	d.client, err = dial(address)
	return d, err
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
	latencies := make([]float64, requestsPerTurn)
	for i := range latencies {
		// Bodies differ, as real ones do: identical ones would compress to nothing in the log.
		d.sent++
		token := uint64(d.sent) * 0x9e3779b97f4a7c15
		request := post(fmt.Sprintf(`{"order":%d,"token":"%016x","items":["tea","milk"]}`, d.sent, token))

		var err error
		if latencies[i], err = d.client.time(request); err != nil {
			return timing{}, fmt.Errorf("request %d: %w", d.sent, err)
		}
	}
	return timing{operations: len(latencies), median: median(latencies), mean: mean(latencies)}, nil
}

func (d *requestDriver) finish() error {
	return errors.Join(d.client.close(), unix.Kill(d.pid, unix.SIGTERM))
}
