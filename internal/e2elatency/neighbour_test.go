//go:build linux && amd64

package e2elatency

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/replay/trace"
)

// oneCore returns the launcher that keeps a command to the last core that tests may use.
func oneCore(t *testing.T) []string {
	var allowed unix.CPUSet
	must(t, unix.SchedGetaffinity(0, &allowed))
	core := 1023
	for !allowed.IsSet(core) {
		core--
	}
	return []string{e2etest.Need(t, "taskset"), "-c", fmt.Sprint(core)}
}

// isWatching reports whether a supervisor has attached its programs.
func (s *server) isWatching() bool {
	names, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", s.Pid()))
	for _, name := range names {
		if text, _ := os.ReadFile(name); strings.Contains(string(text), "sched_switch") {
			return true
		}
	}
	return false
}

func (s *server) await(watching bool, meanwhile func()) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); s.isWatching() != watching; meanwhile() {
		if time.Now().After(deadline) {
			s.t.Fatalf("watching is not %v after a minute\n%s", watching, s.Stderr())
		}
	}
}

func TestNoisyNeighbourIsNamed(t *testing.T) {
	e2etest.NeedRoot(t)
	pause := func() { time.Sleep(20 * time.Millisecond) }
	for name, open := range map[string]func(site, *server){
		"on request": func(s site, server *server) {
			s.run("trace", "--function", "victim", "--watch", "1m")
			server.await(true, pause)
		},
		"on an anomaly": func(_ site, server *server) {
			for range 32 {
				server.call("usual", "/", "")
			}
			server.call("anomaly", "/nap", "")
			server.await(true, pause)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			server := s.serve("victim", append(oneCore(t), template(t, "python", fixture(t, "planted"))...)...)
			if server.call("before", "/", ""); server.isWatching() {
				t.Fatal("the scheduler is watched for no reason")
			}
			program := e2etest.C(t, e2etest.Glibc, "testdata/neighbour.c")
			open(s, server)
			// Its priority makes it the worst neighbour, whatever else the machine runs.
			neighbour := e2etest.Cmd(append(oneCore(t), "nice", "-n", "-8", program)...).Start(t)
			server.call("slowed", "/?n=500000", "")
			neighbour.Signal(syscall.SIGKILL)
			if neighbour.Wait(); name == "on an anomaly" {
				server.await(false, pause)
			}
			server.stop()

			summary := ask[trace.Summary](s, "trace", "slowed")[0]
			t.Log(summary.Cause)
			named := fmt.Sprintf("noisy-neighbour (process %d)", neighbour.Pid())
			wantTexts(t, summary.Cause, "run queue", named)
			exported := filepath.Join(e2etest.Dir(t), "slowed.reprise")
			s.run("export", "slowed", "-o", exported)
			wantTexts(t, s.run("trace", exported, "--format", "perfetto"), named, "was preempted and waited", "for CPU "+oneCore(t)[2])
		})
	}
}

func TestWatchWithoutPrivilegeIsOnlyRemarkedOn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	if os.Geteuid() == 0 {
		s.Launcher = []string{e2etest.Need(t, "setpriv"), "--bounding-set", "-sys_admin,-bpf,-perfmon"}
	}
	s.run("trace", "--function", "plain", "--watch", "1m")
	server := s.serve("plain", template(t, "python", fixture(t, "planted"))...)
	answer := server.call("plain", "/?n=4", "")
	server.stop()
	wantTexts(t, server.Stderr(), "the scheduler cannot be watched: that needs root")
	if replayed := s.run("replay", "plain"); answer != "14" || replayed != answer {
		t.Errorf("the answer is %q, and its replay %q", answer, replayed)
	}
}
