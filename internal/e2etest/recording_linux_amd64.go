package e2etest

import (
	"errors"
	"io"
	"testing"

	"github.com/reprise-faas/reprise/recording"
)

// Events calls visit with each event of each log. An event is valid only during the call.
func Events(t testing.TB, dir string, visit func(log uint32, e *recording.Event)) {
	t.Helper()
	r, err := recording.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	EventsOf(t, r, visit)
}

// EventsOf is Events for a recording that is open.
func EventsOf(t testing.TB, r *recording.Recording, visit func(log uint32, e *recording.Event)) {
	t.Helper()
	logs, err := r.Logs()
	if err != nil {
		t.Fatal(err)
	}
	for _, id := range logs {
		if err := visitLog(r, id, visit); err != nil {
			t.Fatalf("log %d: %v", id, err)
		}
	}
}

func visitLog(r *recording.Recording, id uint32, visit func(uint32, *recording.Event)) error {
	log, err := r.OpenLog(id)
	if err != nil {
		return err
	}
	defer log.Close()
	for {
		e, err := log.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		visit(id, e)
	}
}

// Gaps returns the reason for each gap in a recording.
func Gaps(t testing.TB, dir string) (reasons []string) {
	t.Helper()
	Events(t, dir, func(_ uint32, e *recording.Event) {
		if e.Kind == recording.Gap {
			reasons = append(reasons, e.Text)
		}
	})
	return reasons
}
