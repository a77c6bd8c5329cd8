package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	storedTarget  = 1000 // bytes per call
	listedTarget  = float64(10 * time.Second)
	callsPerBatch = 1000
	connections   = 4

	echoFunction    = "echo"
	failingFunction = "ledger"
)

// millionWorkloads leave recording on for a server's whole life, and then look for its calls.
func (b *bench) millionWorkloads() []workload {
	const logging = "node-logging" // gives --grep a million lines to search
	servers := append(b.echoServers(), server{
		name: logging,
		argv: []string{b.node, "--require", "./bench/workloads/logging/preload.js", "functions/echo/node/server.js"},
	})
	var workloads []workload
	for _, server := range servers {
		workloads = append(workloads, workload{
			name:  "million/" + server.name,
			calls: b.calls,
			long:  true,
			run: b.withStore(func(ctx context.Context, s *store, _ int) ([]row, error) {
				m := &million{store: s, calls: b.calls}
				err := m.run(ctx, server.argv, server.name == logging)
				return m.rows, err
			}),
		})
	}
	return workloads
}

// A million is one run of such a workload.
type million struct {
	store *store
	load  *load
	calls int   // at full speed; a few more follow during the searches
	rows  []row // so far
}

func (m *million) report(rows ...row) { m.rows = append(m.rows, rows...) }

func (m *million) run(ctx context.Context, argv []string, logs bool) error {
	if err := recordFailure(ctx, m.store); err != nil {
		return err
	}
	before, err := m.store.footprint(ctx)
	if err != nil {
		return err
	}
	if m.load, err = m.store.startLoad(ctx, echoFunction, argv, connections); err != nil {
		return err
	}
	defer m.load.close()
	m.load.logs = logs
	if err := m.serve(ctx); err != nil {
		return err
	}
	// From here on, a step that fails leaves the others their figures.
	liveErr := m.search(ctx, "while it serves", func() error { return m.load.send(connections) })
	if err := m.load.finish(); err != nil {
		return errors.Join(liveErr, err)
	}
	return errors.Join(liveErr,
		m.weigh(ctx, before),
		m.search(ctx, "after it has ended", func() error { return nil }),
		m.replaySample(ctx),
		m.rebuildAndVerify(ctx),
		m.checkAllListed(ctx),
	)
}

// recordFailure makes the store's oldest call one that only a thorough search finds.
func recordFailure(ctx context.Context, s *store) error {
	l, err := s.startLoad(ctx, failingFunction, []string{s.bench.program("failing-go")}, 1)
	if err != nil {
		return err
	}
	defer l.close()
	if err := l.clients[0].send(post("")); err != nil {
		return err
	}
	if err := l.receive(l.clients[0], http.StatusServiceUnavailable); err != nil {
		return err
	}
	return l.finish()
}

// serve sends the calls as fast as they are answered, and watches the supervisor.
func (m *million) serve(ctx context.Context) error {
	l, w := m.load, newWatch(m.load.cmd.Process.Pid)
	start, told := time.Now(), time.Now()
	for l.sent() < m.calls {
		if err := l.send(min(callsPerBatch, m.calls-l.sent())); err != nil {
			return err
		}
		if err := w.sample(l.sent()); err != nil {
			return err
		}
		if time.Since(told) > 10*time.Second {
			progress("%d calls; the supervisor has %s", l.sent(), formatBytes(w.latest))
			told = time.Now()
		}
	}
	m.report(figure{label: "calls per second", unit: formatCount}.row(float64(m.calls) / time.Since(start).Seconds()))
	if err := m.awaitLast(ctx); err != nil {
		return err
	}
	rows, err := w.rows(l.sent())
	m.report(rows...)
	return err
}

// awaitLast includes the first ls, which does whatever indexing the supervisor has left undone.
func (m *million) awaitLast(ctx context.Context) error {
	last, start := newOrder(m.load.sent()-1), time.Now()
	for first := true; time.Since(start) < patience; first = false {
		rows, err := m.store.list(ctx, "--call-id", last.callID)
		if err != nil {
			return err
		}
		elapsed := float64(time.Since(start))
		if first {
			m.report(figure{"first ls, straight after the last call", formatNanoseconds, float64(searchTarget)}.row(elapsed))
		}
		if len(rows) > 0 && rows[0].Status != 0 {
			m.report(figure{"the last call is listed after", formatNanoseconds, listedTarget}.row(elapsed))
			return nil
		}
		time.Sleep(100 * time.Millisecond)
	}
	return fmt.Errorf("the last call is not listed after %v", patience)
}

func (m *million) weigh(ctx context.Context, before footprint) error {
	after, err := m.store.footprint(ctx)
	var spool, index footprint
	if err := errors.Join(err, spool.addFolder(m.store.home("spool")), index.addFolder(m.store.home("index"))); err != nil {
		return err
	}
	grown, calls := after.since(before), float64(m.load.sent())
	m.report(
		figure{"stored per call, with keyframes", formatBytes, storedTarget}.row(grown.logs/calls),
		figure{"  and with the program files, which are stored once", formatBytes, storedTarget}.row(grown.total()/calls),
		figure{label: "  of which still in the spool", unit: formatBytes}.row(spool.total()/calls),
		figure{label: "index per call", unit: formatBytes}.row(index.total()/calls),
	)
	return nil
}

func (m *million) rebuildAndVerify(ctx context.Context) error {
	progress("rebuilding the index, and verifying")
	if err := os.RemoveAll(m.store.home("index")); err != nil {
		return err
	}
	for _, step := range []struct{ label, command string }{{"ls that rebuilds the index", "ls"}, {"verify", "verify"}} {
		c, err := m.store.run(ctx, ignore, step.command)
		if err != nil {
			return err
		}
		m.report(costRow(step.label, 0, c))
	}
	return nil
}

// checkAllListed wants each call listed once, as it was made and answered, and as recorded.
func (m *million) checkAllListed(ctx context.Context) error {
	progress("listing every call")
	listed := make([]bool, m.load.sent())
	missing, wrong := len(listed), 0
	_, err := m.store.run(ctx, decoding(func(l listing) error {
		n, ok := orderNumber(l.Path)
		switch o := newOrder(n); {
		case !l.Recorded:
		case !ok || n >= len(listed) || listed[n] || l.Path != o.target || l.CallID != o.callID || l.Status != o.status:
			wrong++
		default:
			listed[n] = true
			missing--
		}
		return nil
	}), "ls", "--json", "--reveal", "--limit", "0", "--function", echoFunction)
	if err != nil {
		return err
	}
	gaps, err := m.store.gaps(ctx)
	if err != nil {
		return err
	}
	m.report(faultRow("calls not listed as recorded", missing), faultRow("calls listed wrongly, or twice", wrong), faultRow("gaps", len(gaps)))
	if missing+wrong+len(gaps) > 0 {
		slices.Sort(gaps)
		return fmt.Errorf("not every call is recorded; the gaps' reasons are %q", slices.Compact(gaps))
	}
	return nil
}

// orderNumber finds the start of an order's target in text.
func orderNumber(text string) (n int, ok bool) {
	_, rest, found := strings.Cut(text, "/orders/")
	digits, _, whole := strings.Cut(rest, "/")
	n, err := strconv.Atoi(digits)
	return n, found && whole && err == nil && n >= 0
}
