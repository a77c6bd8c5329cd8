package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
)

const (
	searchTarget = 100 * time.Millisecond
	searchRuns   = 7
)

// A search is an ls that must find something, or nothing.
type search struct {
	label string
	args  []string
	finds bool
}

// searches has a rare and a missing match for each filter. Rare ones are among the oldest calls
// where they can be, since ls begins with the newest.
func searches(oldest, newest listing) []search {
	const never = "00000000-0000-4000-8000-000000000000"
	at := func(l listing, shift time.Duration) string { return l.Started.Add(shift).Format(time.RFC3339Nano) }
	_, pathEnd, _ := strings.Cut(strings.TrimPrefix(oldest.Path, "/orders/"), "/")
	all := []search{{"ls", nil, true}}
	for _, filter := range []struct{ label, rare, missing string }{
		{"--function", failingFunction, "absent"},
		{"--status", "400", "418"},
		{"--path", oldest.Path, "/orders/absent"},
		{"--path */END", "*/" + pathEnd, "*/absent"},
		{"--since", at(newest, 0), at(newest, 24*time.Hour)},
		{"--around", at(oldest, 0), at(oldest, -24*time.Hour) + "+-1m"},
		{"--slower-than", "1s", "1h"},
		{"--grep", "ledger is locked", "ledger is absent"},
		{"--grep REGEXP", `(?i)LEDGER.*lock(ed|ing)`, `(?i)(panic|fatal):? \d+`},
		{"--call-id", oldest.CallID, never},
	} {
		flag, _, _ := strings.Cut(filter.label, " ")
		all = append(all,
			search{"ls " + filter.label + ", rare", []string{flag, filter.rare}, true},
			search{"ls " + filter.label + ", missing", []string{flag, filter.missing}, false})
	}
	return append(all,
		search{"ls --failed, rare", []string{"--failed"}, true},
		search{"ls --failed, missing", []string{"--failed", "--function", echoFunction}, false},
		search{"ls ID", []string{oldest.ID}, true},
		search{"ls CALL-ID", []string{oldest.CallID}, true})
}

// search times each search several times, in rounds, and calls between before each.
func (m *million) search(ctx context.Context, when string, between func() error) error {
	progress("searching %s", when)
	oldest, err := m.find(ctx, 0)
	newest, newestErr := m.find(ctx, m.calls-1)
	if err := cmp.Or(err, newestErr); err != nil {
		return err
	}
	all := searches(oldest, newest)
	if m.load.logs {
		all = append(all, search{"ls --grep, one line of this function's", []string{"--grep", oldest.Path}, true})
	}
	runs := make([][]cost, len(all))
	for range searchRuns {
		for i, s := range all {
			if err := between(); err != nil {
				return err
			}
			found := false
			c, err := m.store.run(ctx, func([]byte) error { found = true; return nil }, append([]string{"ls"}, s.args...)...)
			if err != nil {
				return err
			}
			if found != s.finds {
				return fmt.Errorf("ls %q: found something: %v, want %v", s.args, found, s.finds)
			}
			runs[i] = append(runs[i], c)
		}
	}
	m.report(row{label: when + ":"})
	for i, s := range all {
		m.report(costRow("  "+s.label, searchTarget, runs[i]...))
	}
	return nil
}

// find returns the listing of an order.
func (m *million) find(ctx context.Context, n int) (listing, error) {
	rows, err := m.store.list(ctx, "--reveal", "--call-id", newOrder(n).callID)
	if len(rows) != 1 {
		return listing{}, cmp.Or(err, fmt.Errorf("call %d is listed %d times", n, len(rows)))
	}
	return rows[0], err
}
