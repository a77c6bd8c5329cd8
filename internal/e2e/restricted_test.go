//go:build linux && amd64

package e2e

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// checkRepresentatives checks one scenario for each mechanism of the recorder.
func checkRepresentatives(t *testing.T, in e2etest.Command) {
	t.Parallel()
	for name, r := range map[string]struct {
		fixture   fixture
		scenarios []scenario
	}{
		"python":    {python, []scenario{{name: "spin"}, {name: "wal"}}},
		"node":      {node, []scenario{{name: "chance", status: 3}}},
		"go":        {golang(), []scenario{{name: "collect"}}},
		"chance":    {glibc("chance.c"), []scenario{{name: "clocks"}, {name: "time_stamps"}}},
		"self":      {glibc("self.c"), []scenario{{name: "exe"}, {name: "cmdline"}, {name: "environ"}, {name: "auxv"}}},
		"signals":   {glibc("signals.c"), []scenario{{name: "restart"}, {name: "sigkill", status: killedBy(unix.SIGKILL)}}},
		"processes": {glibc("processes.c"), []scenario{{name: "posix_spawn"}, {name: "shared_futexes"}}},
		"mappings":  {glibc("mappings.c"), []scenario{{name: "changed"}}},
		"threads": {c(e2etest.Musl, "threads.c"), []scenario{
			{name: "broadcast"},
			{name: "spin_until_thread", oneOf: preemptions},
			{name: "generated_spin_until_timer", oneOf: jumps},
			{name: "not_dumpable", oneOf: jumps},
		}},
	} {
		t.Run(name, func(t *testing.T) { checkAll(t, r.fixture, in, r.scenarios) })
	}
}

func TestWithoutOptionalKernelFeatures(t *testing.T) {
	checkRepresentatives(t, e2etest.Command{Deny: true})
}

func TestAsNobodyWithoutHome(t *testing.T) {
	e2etest.NeedRoot(t)
	checkRepresentatives(t, e2etest.Command{AsNobody: true})
}

// The tests above mean nothing unless the launcher does deny.
func TestLauncherDenies(t *testing.T) {
	t.Parallel()
	cmd := glibc("self.c").command(t, "optional_features_are_denied")
	cmd.Deny = true
	if r := cmd.Run(t); r.Status != 0 {
		t.Fatal(r)
	}
}
