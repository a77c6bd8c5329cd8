//go:build linux && amd64

package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

func TestProcesses(t *testing.T) {
	const childStatus = 7
	checkWith(t, "processes.c", []scenario{
		{name: "fork", chance: true},
		{name: "fork_among_threads"},
		{name: "vfork"},
		{name: "posix_spawn", chance: true},
		{name: "execve", status: childStatus},
		{name: "execve_from_thread", status: childStatus},
		{name: "execve_self", status: childStatus},
		{name: "fexecve", status: childStatus},
		{name: "scripts", status: childStatus},
		{name: "groups"},
		{name: "descriptor_passing", chance: true},
		{name: "shared_futexes", chance: true},
		{name: "shared_spin"},
		{name: "holder_killed"},
	}, e2etest.Glibc, e2etest.MuslStatic)
}

func TestMappedFiles(t *testing.T) {
	checkWith(t, "mappings.c", []scenario{
		{name: "written_through_mapping", chance: true},
		{name: "changed"},
		{name: "private_beside_shared"},
		{name: "private_after_shared"},
		{name: "changed_by_child"},
		{name: "rewritten_between_mappings"},
		{name: "deleted"},
		{name: "truncated"},
		{name: "truncated_by_open"},
		{name: "killed_by_truncation", status: killedBy(unix.SIGBUS)},
		{name: "moved"},
	}, e2etest.Glibc)
}

func TestLibraryReplaced(t *testing.T) {
	t.Parallel()
	dir := e2etest.Dir(t)
	recordings := map[string]e2etest.Result{}
	for _, version := range []string{"1", "2"} {
		library := e2etest.C(t, e2etest.Glibc, "testdata/library.c", "-shared", "-fPIC", "-DVERSION="+version)
		// Both versions have the same path, inode and size.
		recording, recorded := glibc("mappings.c").command(t, "load_library", install(t, library, dir)).Record(t)
		checkTransparent(t, e2etest.Result{Stdout: "version " + version + "\n"}, recorded)
		recordings[recording] = recorded
	}
	for recording, recorded := range recordings {
		checkReplay(t, e2etest.Command{}, recording, recorded)
	}
}

func pipeline(t *testing.T, dir string) []string {
	return []string{install(t, "testdata/pipeline.sh", dir)}
}

func TestPipeline(t *testing.T) {
	t.Parallel()
	scenario{name: "word", status: 4, chance: true}.check(t, pipeline, e2etest.Command{})
}

func TestNoProcessIsLeft(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(e2etest.Dir(t), "recording")
	cmd := fixture(pipeline).command(t, "word")
	for _, run := range []e2etest.Command{cmd.Recorded(t, dir), cmd.Reprise(t, "replay", dir)} {
		// A terminal's session also holds the descendants that have groups of their own.
		_, run.Stdin = openTerminal(t)
		run.Terminal = true
		p := run.Start(t)
		if r := p.Wait(); r.Status != 4 {
			t.Fatal(r)
		}
		if left := processesIn(t, p.Pid()); len(left) > 0 {
			t.Errorf("%q left the processes %v", run.Args, left)
		}
	}
}

func processesIn(t *testing.T, session int) (pids []int) {
	t.Helper()
	entries, err := os.ReadDir("/proc")
	must(t, err)
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if id, err := unix.Getsid(pid); err == nil && id == session {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}
