//go:build linux && amd64

package supervisor

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recording"
)

func containerTree(t *testing.T) *Tree {
	tree, err := NewContainerTree(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tree.Release)
	return tree
}

func TestContainerNamesNoProcessOfTheHost(t *testing.T) {
	tree := containerTree(t)
	tree.SetPid(1, 100)
	tree.shared.Slot[1].Pid, tree.shared.Slot[2].Pid = 1, 1
	if got := [2]int{tree.pid(1), tree.pid(2)}; got != [2]int{100, 0} {
		t.Errorf("the ids are %v", got)
	}
	if tree.Memory.Truncate(0) == nil {
		t.Error("a guest can shrink the tree under its supervisor")
	}
}

func TestCallsThatAllCrashGetARespite(t *testing.T) {
	for name, first := range map[string]recording.Outcome{"never works": recording.OutcomeCrash, "has worked": recording.OutcomeOK} {
		s := New(containerTree(t), Config{PerCall: true})
		defer s.examiner.Close()
		s.noteOutcome(&recording.Invocation{ID: uuid.New(), Outcome: first})
		for range crashLoopLength - 1 {
			if s.refuseLaunch(true) != stub.GapNone {
				t.Fatalf("%s: it gives up too early", name)
			}
			call := &recording.Invocation{ID: uuid.New(), Outcome: recording.OutcomeCrash}
			s.noteOutcome(call)
			s.noteOutcome(call)
		}
		if refused := s.refuseLaunch(true) == stub.GapCrashLoop; refused != (first == recording.OutcomeCrash) {
			t.Errorf("%s: refused is %v", name, refused)
		}
	}
}

func TestOOMCounter(t *testing.T) {
	for name, c := range map[string]struct{ file, memberships string }{
		"v1":               {"memory/f/memory.oom_control", "5:cpu:/x\n4:memory:/f\n0::/f\n"},
		"v2":               {"f/memory.events", "0::/f\n"},
		"from a container": {"memory.events", "0::/elsewhere\n"},
	} {
		root := t.TempDir()
		path := filepath.Join(root, c.file)
		_ = os.MkdirAll(filepath.Dir(path), 0o700)
		write := func(kills string) {
			if err := os.WriteFile(path, []byte("oom_kill_disable 0\noom_kill "+kills+"\n"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		write("4")
		var w oomWatch
		w.counter, w.kills = findOOMCounter(root, c.memberships)
		before := w.hasJustKilled()
		if write("5"); before || !w.hasJustKilled() {
			t.Errorf("%s: an old kill counts, or a new one does not", name)
		}
	}
}

func TestSuicide(t *testing.T) {
	s := suicide{pid: 9}
	for _, step := range []struct {
		call uint32
		args [6]uint64
		want unix.Signal
	}{
		{unix.SYS_KILL, [6]uint64{8, 6}, 0},
		{unix.SYS_TGKILL, [6]uint64{9, 10, 6}, unix.SIGABRT},
		{unix.SYS_RT_SIGPROCMASK, [6]uint64{}, unix.SIGABRT},
		{unix.SYS_READ, [6]uint64{}, 0},
	} {
		if s.observe(step.call, &step.args); s.signal != int64(step.want) {
			t.Errorf("after %+v the signal is %d", step, s.signal)
		}
	}
}
