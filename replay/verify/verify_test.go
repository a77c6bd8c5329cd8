package verify

import (
	"errors"
	"fmt"
	"testing"

	"github.com/reprise-faas/reprise/replay"
)

func TestOnlyTwoLikeDivergencesMakeASuspect(t *testing.T) {
	at := func(event uint64, got string) error {
		return fmt.Errorf("wrapped: %w", &replay.Divergence{Log: 1, Event: event, Got: got})
	}
	const stuck = "no event in far more time than the recorded run took; the thread is at "
	limited := &replay.Divergence{Cause: "the recording was altered, or this machine limits the replay's address space or mappings"}
	for name, c := range map[string]struct {
		replays []error
		want    Verdict
		event   uint64
	}{
		"exact":           {[]error{nil}, Exact, 0},
		"the same":        {[]error{at(9, "x"), at(5, "x"), at(5, "x")}, Suspect, 5},
		"stuck anywhere":  {[]error{at(5, stuck+"1"), at(5, stuck+"2"), at(5, stuck+"3")}, Suspect, 5},
		"only once":       {[]error{at(5, "x"), nil, nil}, Unsteady, 5},
		"on one core":     {[]error{at(5, "x"), at(5, "x"), nil}, Unsteady, 5},
		"other values":    {[]error{at(5, "x"), at(5, "y"), at(5, "z")}, Unsteady, 5},
		"other places":    {[]error{at(5, "x"), at(5, "x"), at(6, "x")}, Unsteady, 5},
		"incomplete":      {[]error{&replay.IncompleteError{}}, Unchecked, 0},
		"expired by then": {[]error{at(5, "x"), errors.New("gone")}, Unchecked, 0},
		"this machine":    {[]error{limited, limited, limited}, Unchecked, 0},
	} {
		if got, _ := judge(false, func(attempt int) error { return c.replays[attempt] }); got.Verdict != c.want || got.Event != c.event {
			t.Errorf("%s: %+v, want %s at event %d", name, got, c.want, c.event)
		}
	}
}
