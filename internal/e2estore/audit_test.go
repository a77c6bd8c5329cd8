//go:build linux && amd64

package e2estore

import (
	"slices"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/replay/audit"
	"github.com/reprise-faas/reprise/replay/debug"
)

// A call plants a file, a later one runs it, and a third sends a secret. The audit names those, in order, and no other.
func TestAuditNamesTheThreeCalls(t *testing.T) {
	sizes := map[string]int{"go": 10_000, "python": scaled(400, 10_000), "node": scaled(400, 10_000)}
	for language, server := range notes {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			s, quarter := newScene(newSite(t)), sizes[language]/4
			f := s.witnessed(server, "notes")
			f.ordinary(quarter, 4)
			plant := f.must("/save?name=helper", plantedScript)
			f.ordinary(quarter, 1)
			run := f.must("/run?name=helper", "")
			f.ordinary(quarter, 4)
			leak := f.must(reportTo(s.sealed, "base64"), "x")
			f.ordinary(quarter, 4)
			f.stopClean()

			r := s.audit("--function", "notes", "--since", "7d")
			wantOnly(t, r, plant, run, leak)
			if c := r.Coverage; c.Calls != 4*quarter+3 || c.Witnessed != c.Calls || c.Replayed != c.Calls || c.Lost > 0 || len(c.Doubts) > 0 {
				t.Errorf("the coverage is %+v", c)
			}
			wantStack(t, wantFinding(t, r, plant, "planted", "writes "+s.folder+"/helper").Act, "save")
			wantStack(t, wantFinding(t, r, run, "planted", "runs "+s.folder+"/helper").Act, "run")
			wantFinding(t, r, run, "shell")
			wantFinding(t, r, leak, "new-peer", s.sealed.Listener.Addr().String())
			wantStack(t, wantFinding(t, r, leak, "secret-sent", "signing-key", "base64", "inside TLS").Act, "post")
			wantStack(t, wantFinding(t, r, leak, "unusual", "reads the secret").Act, "report")
			want := audit.Link{From: r.Episodes[0].ID, To: r.Episodes[1].ID, Kind: "program", Subject: s.folder + "/helper"}
			if !slices.Equal(r.Links, []audit.Link{want}) {
				t.Errorf("the links are %+v", r.Links)
			}

			quick := s.audit("--function", "notes", "--no-replay")
			if wantOnly(t, quick, plant, run, leak); !strings.Contains(quick.Text(), "not replayed") || strings.Contains(quick.Text(), "secret-sent") {
				t.Error(quick.Text())
			}
		})
	}
}

func wantStack(t *testing.T, a *audit.Act, function string) {
	t.Helper()
	if !slices.ContainsFunc(a.Stack, func(f debug.Frame) bool {
		return strings.HasSuffix(f.Function, function) && strings.Contains(f.File, "handler.") && f.Line > 0
	}) {
		t.Errorf("%s %s has not come from %s: %+v", a.Kind, a.Subject, function, a.Stack)
	}
}
