package main

import (
	"bufio"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

// statusLists has how many statuses each stands for, or 0 if it is refused.
var statusLists = map[string]int{
	"500": 1, "5xx": 100, "40X, 0": 11, "404,5xx": 101,

	"": 0, "5": 0, "xxx": 0, "5x": 0, "5x0": 0, "099": 0, "5000": 0, "500,": 0, "+50": 0, "5xxx": 0,
}

func TestParseStatuses(t *testing.T) {
	for text, want := range statusLists {
		if got, err := parseStatuses(text); len(got) != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %v, %v; want %d", text, got, err, want)
		}
	}
}

func FuzzParseStatuses(f *testing.F) {
	for text := range statusLists {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseStatuses(text)
		if err == nil && (len(got) == 0 || slices.Max(got) > 999) {
			t.Errorf("%q gives %v", text, got)
		}
	})
}

func TestLsMasksAndEscapes(t *testing.T) {
	s, err := store.Open(store.Config{Home: t.TempDir()})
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
		cmd, l := lsCommand(), lister{new(lsFlags), s, bufio.NewWriter(&text)}
		cmd.ResetFlags()
		if l.add(cmd); cmd.ParseFlags(args) != nil || l.print(t.Context()) != nil {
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
