//go:build linux && amd64

package compat

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

const replayedCalls = 8

func TestServersInTheStore(t *testing.T) {
	needLong(t)
	for _, s := range servers {
		t.Run(s.name, func(t *testing.T) {
			c := s.command(t)
			c.Env = append(c.Env, "REPRISE_HOME="+e2etest.Dir(t), "REPRISE_STORE=")
			run := func(args ...string) string {
				t.Helper()
				r := c.Reprise(t, args...).Run(t)
				if r.Status != 0 {
					t.Fatalf("reprise %q: %v", args, r)
				}
				return r.Stdout
			}

			keyframes := "--keyframe-spacing=50ms"
			if len(c.Args) == 1 { // a compiled server may get through all the calls in less
				keyframes = "--keyframe-every=10ms"
			}
			p := c.Reprise(t, slices.Concat([]string{"record", keyframes, "--"}, c.Args)...).Start(t)
			l, _ := s.exercise(t, "recorded", p, p.Line())
			ids := listedIDs(t, run("ls", "--json", "--limit=0"), l.count)
			if gaps := run("ls", "--gaps"); gaps != "" {
				t.Errorf("there are gaps:\n%s", gaps)
			}

			// From the last to the first, so that no replay can start from one that another has cached.
			for i := range replayedCalls {
				n := l.count - i*(l.count-1)/(replayedCalls-1)
				if replayed := run("replay", ids[n]); replayed != l.responses[n] {
					t.Errorf("request %d got %q, and its replay %q", n, l.responses[n], replayed)
				}
			}

			// Each process begins a chapter, and so does each keyframe.
			var all struct{ Chapters int }
			err := json.Unmarshal([]byte(run("gc", "--dry-run", "--json", "--max-age=1ms")), &all)
			if err != nil || all.Chapters <= s.workers {
				t.Errorf("want keyframes, got %d chapters (%v)", all.Chapters, err)
			}
			t.Logf("%d chapters", all.Chapters)
			run("verify")
		})
	}
}

// listedIDs requires one whole row for each request, and returns their ids by the request's number.
func listedIDs(t *testing.T, rows string, count int) map[int]string {
	ids := map[int]string{}
	for line := range strings.Lines(rows) {
		var row struct {
			ID, CallID, Outcome string
			Status              int
			Recorded            bool
		}
		err := json.Unmarshal([]byte(line), &row)
		n, _ := strconv.Atoi(row.CallID)
		if err != nil || n < 1 || n > count || ids[n] != "" || row.Status != 200 || row.Outcome != "ok" || !row.Recorded {
			t.Fatalf("this row is wrong, or is not its request's first (%v): %s", err, line)
		}
		ids[n] = row.ID
	}
	if len(ids) != count {
		t.Fatalf("%d of %d requests are listed", len(ids), count)
	}
	return ids
}
