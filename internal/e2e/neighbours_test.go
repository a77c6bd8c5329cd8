//go:build linux && amd64

package e2e

import (
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

func TestNeighbours(t *testing.T) {
	checkWith(t, "neighbours.c", []scenario{
		{name: "child_makes_descriptor_block"},
		{name: "poll_array_edited_meanwhile"},
		{name: "written_by_a_process_without_the_mapping"},
		{name: "old_file_gains_a_writer"},
		{name: "large_mappings_that_no_other_writes"},
		{name: "shared_pages_removed"},
		{name: "system_v_memory", chance: true},
		{name: "interface_list"},
		{name: "stops_itself_while_sharing"},
		{name: "signal_during_shared_pi_lock"},
		{name: "exit_holding_a_shared_robust_mutex"},
		{name: "queued_signals_during_faults"},
		{name: "copied_code", chance: true},
	}, e2etest.Glibc)
}

func TestVforkChildOutlivesItsParent(t *testing.T) {
	t.Parallel()
	_, recorded := glibc("neighbours.c").command(t, "exit_during_vfork").Record(t)
	if recorded.Status != 0 || recorded.Stdout != "the child goes on\n" {
		t.Error(recorded)
	}
}

func TestGuestGoesOnWhereTheStubCannot(t *testing.T) {
	t.Parallel()
	for name, reason := range map[string]string{
		"own_seccomp_filter":       "prctl",
		"too_little_address_space": "gap",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := glibc("neighbours.c").command(t, name)
			native := cmd.Run(t)
			dir, recorded := cmd.Record(t)
			if recorded.Status != 0 || recorded.Stdout != native.Stdout || !strings.Contains(native.Stdout, "a program") {
				t.Errorf("natively: %v\nrecorded: %v", native, recorded)
			}
			checkRefusal(t, e2etest.Replay(t, dir), "incomplete", reason)
		})
	}
}

func TestNestedPIDNamespace(t *testing.T) {
	t.Parallel()
	e2etest.NeedRoot(t)
	cmd := e2etest.Cmd(e2etest.Need(t, "unshare"), "--pid", "--fork", "sh", "-c", "for i in $(seq 100); do date +%N; done")
	dir, recorded := cmd.Record(t)
	if recorded.Status != 0 || strings.Count(recorded.Stdout, "\n") != 100 {
		t.Fatal(recorded)
	}
	checkReplay(t, cmd, dir, recorded)
}

// The recorder must not keep open what the command has closed.
func TestClosedOutputIsSeen(t *testing.T) {
	t.Parallel()
	const script = `mkfifo closed; "$0" record -o recording -- sh -c 'exec >&-; read line <closed' | { cat; echo >closed; }`
	cmd := e2etest.Cmd("sh", "-c", script, e2etest.Binary(t))
	cmd.Dir = e2etest.Dir(t)
	if r := cmd.Run(t); r.Status != 0 || r.Stderr != "" {
		t.Error(r)
	}
}
