//go:build linux && amd64

package e2estore

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func (s *site) setRules(text string) {
	path := filepath.Join(s.home, "controls.json")
	must(s, os.MkdirAll(s.home, 0o700))
	must(s, os.WriteFile(path+".new", []byte(text), 0o600))
	must(s, os.Rename(path+".new", path))
}

func (s *site) awaitPause(lasting bool) {
	await(s, "the pause to begin or end", func() bool {
		gaps := s.gaps()
		return len(gaps) > 0 && strings.Contains(gaps[0].Reason, "paused") && gaps[0].Until.IsZero() == lasting
	})
}

// The first call after a pause finds the server already waiting in a read.
func TestPauseLosesOnlyItsOwnCalls(t *testing.T) {
	t.Parallel()
	inEachLanguage(t, "python", func(t *testing.T, echo program) {
		s := newSite(t)
		f := s.record(echo, "--name", "echo")
		recorded := []call{f.echo()}
		for _, c := range []struct {
			rules string
			calls int
		}{
			{`[{"namespace": "default", "function": "echo", "paused": true}]`, 3},
			{`[{"share": 0}]`, 0}, // which the server never notices
		} {
			s.setRules(c.rules)
			s.awaitPause(true)
			for range c.calls {
				if unrecorded := f.echo(); unrecorded.status != 200 {
					t.Fatalf("a call during the pause gave %+v", unrecorded)
				}
			}
			s.setRules(`[{"namespace": "other", "paused": true}]`)
			s.awaitPause(false)
			recorded = append(recorded, f.echo(), f.echo())
		}
		f.stopClean()

		if rows, gaps := s.ls(), s.gaps(); len(rows) != len(recorded) || len(gaps) != 2 {
			t.Errorf("want %d calls and two gaps, got %+v and %+v", len(recorded), rows, gaps)
		}
		s.checkReplays(recorded, len(recorded))
	})
}

func TestServerThatStartsDuringAPause(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.setRules(`[{"paused": true}]`)
	f := s.record(fixture)
	secret := newSecret()
	f.post("/child", secret)
	s.awaitPause(true)
	s.setRules(`[]`)
	s.awaitPause(false)
	after := []call{f.post("/load", ""), f.post("/child", "")}
	f.stopClean()

	rows := s.ls()
	if len(rows) != len(after) || len(s.gaps()) != 1 {
		t.Fatalf("want %d calls and one gap, got %+v and %+v", len(after), rows, s.gaps())
	}
	s.checkReplays(after, len(after))
	if events := strings.Split(s.run("show", "--reveal", rows[0].Recording), "\n"); slices.ContainsFunc(events,
		func(line string) bool { return strings.Contains(line, secret) }) {
		t.Error("a request from during the pause is among the events")
	}
}
