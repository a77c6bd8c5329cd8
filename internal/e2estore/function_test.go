//go:build linux && amd64

package e2estore

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// A program returns the command line of a server.
type program func(testing.TB) []string

func fixture(t testing.TB) []string {
	path := filepath.Join(e2etest.Root(t), "internal", "e2estore", "testdata", "function.py")
	return []string{e2etest.Need(t, e2etest.Python), path}
}

func echoPath(t testing.TB, name string) string {
	return filepath.Join(e2etest.Root(t), "functions", "echo", name)
}

func pythonEcho(t testing.TB) []string {
	return []string{e2etest.Need(t, e2etest.Python), echoPath(t, "python/server.py")}
}

func nodeEcho(t testing.TB) []string {
	return []string{e2etest.Need(t, "node"), echoPath(t, "node/server.js")}
}

func goEcho(t testing.TB) []string { return []string{e2etest.Go(t, echoPath(t, "goecho"))} }

// inEachLanguage runs a test with the echo server in one language, or in the long run with all.
func inEachLanguage(t *testing.T, short string, test func(*testing.T, program)) {
	for name, echo := range map[string]program{"python": pythonEcho, "node": nodeEcho, "go": goEcho} {
		if name == short || e2etest.Long() {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, echo)
			})
		}
	}
}

// A function is a server that is being recorded. Its processes all stay under one reaper.
type function struct {
	*caller
	t          *testing.T
	reaper     *e2etest.Process
	supervisor *os.Process
	guest      *os.Process
}

// record starts a server, with these flags of "reprise record", and waits until it listens.
func (s *site) record(server program, flags ...string) *function {
	s.Helper()
	guest := server(s)
	c := s.command(slices.Concat([]string{"record"}, flags, []string{"--"}, guest)...)
	c.Launcher = append([]string{e2etest.C(s, e2etest.Glibc, "testdata/reaper.c")}, c.Launcher...)
	c.Timeout = 20 * patience
	f := &function{t: s.T, reaper: c.Start(s)}
	line := f.reaper.Line()
	address, ok := strings.CutPrefix(line, "listening on ")
	if !ok {
		s.Fatalf("the first line is %q", line)
	}
	f.caller = newCaller(s, address)
	f.supervisor = f.awaitChild(f.reaper.Pid(), func(int) bool { return true })
	f.guest = f.awaitChild(f.supervisor.Pid, func(pid int) bool { return slices.Equal(argsOf(pid), guest) })
	return f
}

// stop ends the server in good order, and waits for the end of its recording.
func (f *function) stop() e2etest.Result {
	f.t.Helper()
	must(f.t, f.guest.Signal(syscall.SIGTERM))
	return f.reaper.Wait()
}

// stopClean also requires that all went well.
func (f *function) stopClean() {
	f.t.Helper()
	if r := f.stop(); r.Status != 0 || strings.Contains(r.Stderr, "reprise: the recording") {
		f.t.Fatalf("record: %v", r)
	}
}

// killSupervisor kills whoever supervises, some time after that has got a standby.
func (f *function) killSupervisor(after time.Duration) {
	f.t.Helper()
	standby := f.awaitStandby()
	time.Sleep(after)
	must(f.t, f.supervisor.Kill())
	f.supervisor = standby
}

func (f *function) awaitStandby() *os.Process {
	f.t.Helper()
	standby := f.awaitChild(f.supervisor.Pid, func(pid int) bool {
		// Any child of an heir has those arguments until it executes, but only a standby has its own group.
		group, _ := syscall.Getpgid(pid)
		return group == pid && slices.Equal(argsOf(pid)[1:], []string{"standby"})
	})
	f.t.Cleanup(func() { _ = standby.Kill() }) // it is in a process group of its own
	return standby
}

func argsOf(pid int) []string {
	args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return strings.Split(strings.TrimSuffix(string(args), "\x00"), "\x00")
}

// awaitChild returns a handle, which unlike an id can never come to mean another process.
func (f *function) awaitChild(parent int, wanted func(pid int) bool) (child *os.Process) {
	f.t.Helper()
	await(f.t, fmt.Sprint("a child of process ", parent), func() bool {
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
		for _, list := range lists {
			pids, _ := os.ReadFile(list) // the thread may have ended
			for word := range strings.FieldsSeq(string(pids)) {
				if pid, _ := strconv.Atoi(word); wanted(pid) {
					child, _ = os.FindProcess(pid)
					return true
				}
			}
		}
		return false
	})
	return child
}
