package main

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

func TestLsMasksAndEscapes(t *testing.T) {
	t.Setenv("REPRISE_HOME", t.TempDir())
	s, err := store.Open(store.Config{Home: home()})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	w, err := s.Append(store.Subject{ID: uuid.New(), Function: "shop", Manifest: recording.Manifest{
		Command: []string{"server", "--password", "hidden-argument", "--port", "80"}, Secrets: []string{"hidden-variable"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	id := uuid.Must(uuid.NewV7())
	w.AddInvocation(&recording.Invocation{
		ID: id, Started: time.Now(), CallID: "\x1b[2J", Target: "/hook/hidden-variable?token=hidden-parameter", Outcome: recording.OutcomeOK,
		Timeline: []recording.Moment{{Kind: recording.MomentStdout, Text: "other"}, {Kind: recording.MomentStderr, Text: "using hidden-variable"}},
	})
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	ls := func(args ...string) string {
		var text strings.Builder
		cmd := lsCommand()
		cmd.SetOut(&text)
		if cmd.SetArgs(args); cmd.Execute() != nil {
			t.Fatalf("%q fails", args)
		}
		return text.String()
	}

	masked := ls("--grep", "using") + ls("--recordings")
	if strings.Contains(masked, "hidden") || strings.Contains(masked, "\x1b") || strings.Contains(masked, "other") {
		t.Errorf("too much is shown:\n%s", masked)
	}
	for _, want := range []string{id.String(), "| using ***", "cannot be replayed", "--port 80"} {
		if !strings.Contains(masked, want) {
			t.Errorf("%q is not in:\n%s", want, masked)
		}
	}
	if revealed := ls("--grep", "using", "--reveal") + ls("--recordings", "--reveal"); strings.Count(revealed, "hidden") != 4 {
		t.Errorf("too little is revealed:\n%s", revealed)
	}
	var row map[string]any
	if err := json.Unmarshal([]byte(ls("--json")), &row); err != nil || row["id"] != id.String() || row["recorded"] != false || row["outcome"] != "ok" {
		t.Errorf("got %v, %v", row, err)
	}
}
