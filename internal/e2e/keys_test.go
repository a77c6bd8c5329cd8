//go:build linux && amd64

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/recording/store"
)

// TestKeysOfThreeMachines has a node record, an auditor verify, and the owner replay after a rotation.
func TestKeysOfThreeMachines(t *testing.T) {
	dir := e2etest.Dir(t)
	run := func(machine string, status int, args ...string) e2etest.Result {
		t.Helper()
		c := e2etest.Command{Dir: dir, Env: []string{"REPRISE_HOME=" + machine, "REPRISE_STORE=store"}}
		if machine != "owner" {
			c.Env = append(c.Env, "REPRISE_KEYS_COMMAND=cat "+machine+".keys")
		}
		r := c.Reprise(t, args...).Run(t)
		if r.Status != status {
			t.Fatalf("%s runs %q: %v; want status %d", machine, args, r, status)
		}
		return r
	}
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	verify := func(status int) (v store.Verification) {
		t.Helper()
		if err := json.Unmarshal([]byte(run("auditor", status, "verify", "--json").Stdout), &v); err != nil {
			t.Fatal(err)
		}
		return v
	}

	write("node.keys", run("owner", 0, "keys", "node", "edge").Stdout)
	remarks := strings.Fields(run("node", 0, "record", "--", "echo", "hello").Stderr)
	id := remarks[len(remarks)-1]
	if r := run("node", 125, "replay", id); !strings.Contains(r.Stderr, "decryption key") {
		t.Errorf("the node replays: %v", r)
	}
	if keys := run("owner", 0, "keys", "rotate", "--json").Stdout; strings.Count(keys, `"kind":"decrypt"`) != 2 {
		t.Errorf("the rotated keys are %s", keys)
	}
	if r := run("owner", 0, "replay", id); r.Stdout != "hello\n" {
		t.Errorf("the owner replays: %v", r)
	}

	write("auditor.keys", run("owner", 0, "keys", "new").Stdout)
	run("auditor", 125, "verify")
	write("auditor.keys", run("owner", 0, "keys", "public").Stdout)
	if v := verify(0); !v.Whole || v.Recordings != 1 || v.Open != 0 {
		t.Errorf("the auditor finds %+v", v)
	}
	if err := os.RemoveAll(filepath.Join(dir, "store", "default", "chains", id)); err != nil {
		t.Fatal(err)
	}
	if v := verify(1); v.Whole || len(v.Problems) != 1 || v.Problems[0].Recording.String() != id {
		t.Errorf("without the recording, the auditor finds %+v", v)
	}
}
