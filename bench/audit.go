package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"
)

const (
	auditedCalls = 50_000
	// The rules that need no replay have to get through so many calls in a second.
	auditRate = 10_000
	auditRuns = 5
)

// An auditReport is what the benchmarks need of "audit --json".
type auditReport struct {
	Findings []struct{ Rule, Message string }
	Coverage struct{ Calls, Witnessed, Replayed, Lost int }
}

func (s *store) audit(ctx context.Context, args ...string) (r auditReport, c cost, err error) {
	c, err = s.run(ctx, decoding(func(report auditReport) error {
		r = report
		return nil
	}), append([]string{"audit", "--json"}, args...)...)
	return r, c, err
}

// auditWorkloads time whole audits of an echo server's calls, which as root are witnessed.
func (b *bench) auditWorkloads() (workloads []workload) {
	for _, server := range b.echoServers() {
		workloads = append(workloads, workload{
			name: "audit/" + server.name, calls: auditedCalls,
			run: b.withStore(func(ctx context.Context, s *store, _ int) ([]row, error) { return timeAudits(ctx, s, server.argv) }),
		})
	}
	return workloads
}

func timeAudits(ctx context.Context, s *store, argv []string) (rows []row, _ error) {
	witnessed := map[bool]int{true: auditedCalls}[os.Geteuid() == 0]
	l, err := s.startLoad(ctx, echoFunction, argv, 4, fmt.Sprint("--witness=", witnessed > 0))
	if err != nil {
		return nil, err
	}
	defer l.close()
	rules := s.home("rules.yaml")
	if err := l.send(auditedCalls); err != nil {
		return nil, err
	} else if err := l.finish(); err != nil {
		return nil, err
	} else if err := os.WriteFile(rules, []byte(`{id: own, when: call.path.matches("/admin/.*") || call.isCall && call.peers.size() > 0}`), 0o600); err != nil {
		return nil, err
	}
	kinds := []struct {
		label    string
		args     []string
		replayed int
	}{
		{"built-in rules", []string{"--no-replay"}, 0},
		{"and one in CEL", []string{"--no-replay", "--rules", rules}, 0},
		{"with replay", nil, auditedCalls},
	}
	costs := make([][]cost, len(kinds))
	for kind := range turns(auditRuns, arm(len(kinds))) {
		r, c, err := s.audit(ctx, slices.Concat([]string{"--function", echoFunction, "--since", "7d"}, kinds[kind].args)...)
		if got := r.Coverage; err != nil {
			return nil, err
		} else if len(r.Findings) > 0 || got.Calls != auditedCalls || got.Witnessed != witnessed || got.Replayed != kinds[kind].replayed {
			return nil, fmt.Errorf("the audit gives %.1000s", fmt.Sprintf("%+v", r))
		}
		const share = float64(auditRate) / auditedCalls
		costs[kind] = append(costs[kind], cost{c.wall * share, c.cpu * share})
	}
	for i, kind := range kinds {
		target := map[bool]time.Duration{true: time.Second}[kind.replayed == 0]
		rows = append(rows, costRow(fmt.Sprintf("%d calls, %s", auditRate, kind.label), target, costs[i]...))
	}
	return rows, nil
}
