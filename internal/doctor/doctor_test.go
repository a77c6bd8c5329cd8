package doctor

import (
	"context"
	"encoding/json"
	"testing"
)

func TestChecksAreComplete(t *testing.T) {
	checks := Run(t.Context())
	if len(checks) == 0 {
		t.Fatal("no checks")
	}
	for _, c := range checks {
		t.Logf("%+v", c)
		if c.Name == "" || c.Detail == "" || (c.Remedy == "") != (c.Status == OK) {
			t.Errorf("incomplete check: %+v", c)
		}
	}
}

func TestCancelledChecksAreUntested(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range Run(ctx) {
		if c.Status != Untested {
			t.Errorf("%s is %s", c.Name, c.Status)
		}
	}
}

func TestJSON(t *testing.T) {
	const want = `{"name":"n","status":"missing","needed":"record","detail":"d","remedy":"r"}`
	if got, err := json.Marshal(Check{"n", Missing, forRecord, "d", "r"}); err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}
