//go:build linux && amd64

package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

func TestEraseAndCollect(t *testing.T) {
	t.Parallel()
	s := startCallsFixture(t)
	before := s.mustCall("/", "before")
	s.mustCall("/", "victim")
	s.mustCall("/chunked", "after")
	s.mustCall("/", "victim")
	s.stop()
	after := s.row("after").ID
	for _, ref := range []string{"before", "after"} {
		if r := s.reprise("pin", ref); r.Status != 0 {
			t.Fatalf("pin: %v", r)
		}
	}
	if r := s.reprise("erase", "--dry-run", "victim"); strings.Count(r.Stdout, "would erase") != 2 || !strings.Contains(r.Stdout, after) {
		t.Fatalf("a dry run: %v", r)
	}

	var first struct {
		ID                 string
		Recordings, Others []string
	}
	r := s.reprise("erase", "--json", "victim")
	must(t, json.NewDecoder(strings.NewReader(r.Stdout)).Decode(&first))
	if r.Status != 0 || len(first.Recordings) != 2 || len(first.Others) != 2 || !slices.Contains(first.Others, after) {
		t.Fatalf("erase: %v", r)
	}
	checkRefusal(t, s.reprise("replay", first.ID), "erased on")
	checkRefusal(t, s.reprise("replay", after), "erased")
	checkResponse(t, s.reprise("replay", "before"), before)
	if r := s.reprise("ls", "--json"); strings.Count(r.Stdout, "\n") != 4 || strings.Contains(r.Stdout, "victim") || strings.Contains(r.Stdout, "chunked") {
		t.Errorf("ls: %v", r)
	}

	// Only the copy of the first call is still pinned.
	for _, args := range [][]string{{"--dry-run"}, nil} {
		var got struct{ Recordings int }
		r := s.reprise(append([]string{"gc", "--json", "--max-age", "0"}, args...)...)
		if json.Unmarshal([]byte(r.Stdout), &got) != nil || got.Recordings != 2 {
			t.Errorf("gc %q: %v", args, r)
		}
		if r := s.reprise("verify"); r.Status != 0 {
			t.Errorf("verify: %v", r)
		}
	}
	checkResponse(t, s.reprise("replay", "before"), before)
}

func TestDeletionRefusals(t *testing.T) {
	t.Parallel()
	s := callServer{t: t, home: e2etest.Dir(t)}
	checkRefusal(t, s.reprise("gc", "--max-age", "-1d"), "--max-age")
	checkRefusal(t, s.reprise("gc", "--max-size", "5"), "unit")
	checkRefusal(t, s.reprise("erase"), "name one call")
	checkRefusal(t, s.reprise("erase", ""), "name one call")
	checkRefusal(t, s.reprise("erase", "./recording"), "delete it")
	env := []string{"REPRISE_HOME=" + s.home, "REPRISE_MAX_AGE=soon"}
	checkRefusal(t, e2etest.Command{Args: []string{e2etest.Binary(t), "gc"}, Env: env}.Run(t), "REPRISE_MAX_AGE")
}
