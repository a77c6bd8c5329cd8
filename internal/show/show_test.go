package show

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/recording"
)

const golden = "../../recording/testdata/format1"

// places lists where each line of a recording comes from.
func places(t *testing.T, dir string) (string, error) {
	t.Helper()
	r, err := recording.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	var all []string
	for line, err := range Lines(r, nil) {
		if err != nil {
			return strings.Join(all, " "), err
		}
		all = append(all, fmt.Sprintf("%d:%d", line.Log, line.Event))
	}
	return strings.Join(all, " "), nil
}

func TestLinesMergeLogsByTime(t *testing.T) {
	const want = "1:1 1:3 1:5 1:6 1:7 1:8 2:1 1:9 1:10 2:3 1:11 2:4 1:12 1:13 1:14 1:15 1:16 1:17"
	if got, err := places(t, golden); err != nil || got != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestLinesGoAsFarAsTheDamage(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.CopyFS(dir, os.DirFS(golden)), os.Truncate(filepath.Join(dir, "logs", "2"), 30)); err != nil {
		t.Fatal(err)
	}
	if got, err := places(t, dir); !errors.Is(err, recording.ErrTruncated) || got != "1:1 1:3 1:5 1:6 1:7" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestInvocationLinesHaveItsEventsAndItsChildren(t *testing.T) {
	r, err := recording.Open(golden)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	var all []string
	for line, err := range InvocationLines(r, &recording.Invocation{Log: 1, Request: recording.Span{First: 6}, LastEvent: 11}, nil) {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, fmt.Sprintf("%d:%d", line.Log, line.Event))
	}
	if got, want := strings.Join(all, " "), "1:6 1:7 1:8 2:1 1:9 1:10 2:3 1:11"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
