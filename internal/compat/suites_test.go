//go:build linux && amd64

package compat

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

const (
	differencesPage = "docs/compatibility.md"
	// maxDifferingPercent is of all tests together: some suites have fewer than a hundred.
	maxDifferingPercent = 1
	suitesAtOnce        = 2
)

// A suite is a set of tests that runs as one command.
type suite struct {
	name    string
	command func(t *testing.T, name string) e2etest.Command
}

var suites = []suite{
	{"test_os", pythonSuite},
	{"test_threading", pythonSuite},
	{"test_signal", pythonSuite},
	{"test_subprocess", pythonSuite},
	{"test_mmap", pythonSuite},
	{"test_time", pythonSuite},
	{"test_queue", pythonSuite},
	{"sync", goSuite},
	{"time", goSuite},
	{"os/signal", goSuite},
	{"net/http", goSuite},
}

func pythonSuite(t *testing.T, name string) e2etest.Command {
	needPythonModules(t, "test."+name)
	return e2etest.Cmd(e2etest.Python, "-B", fixture(t, "run_suite.py"), name)
}

func goSuite(t *testing.T, name string) e2etest.Command {
	program := filepath.Join(e2etest.Dir(t), filepath.Base(name)+".test")
	goTool(t, "test", "-c", "-o", program, name)
	c := e2etest.Cmd(program, "-test.short", "-test.v=test2json")
	c.Dir = goTool(t, "list", "-f", "{{.Dir}}", name)
	// Some tests run the go command, which takes its telemetry mode only from a file.
	config := e2etest.Dir(t)
	mode := filepath.Join(config, "go", "telemetry", "mode")
	if err := errors.Join(os.MkdirAll(filepath.Dir(mode), 0o700), os.WriteFile(mode, []byte("off\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	c.Env = []string{"XDG_CONFIG_HOME=" + config}
	return c
}

func goTool(t *testing.T, args ...string) string {
	t.Helper()
	c := e2etest.Command{Args: append([]string{"go"}, args...), Env: []string{"CGO_ENABLED=0"}, Timeout: patience}
	r := c.Run(t)
	if r.Status != 0 {
		t.Fatalf("%q gave %v", c.Args, r)
	}
	return strings.TrimSpace(r.Stdout)
}

// isolator returns a launcher that gives a command a network of its own, with only loopback in it.
func isolator(t *testing.T) []string {
	launcher := []string{e2etest.Need(t, "unshare"), "--net"}
	if os.Geteuid() != 0 {
		launcher = append(launcher, "--map-root-user")
	}
	launcher = append(launcher, "sh", "-c", `"$0" link set lo up && exec "$@"`, e2etest.Need(t, "ip"))
	if output, err := exec.Command(launcher[0], append(launcher[1:], "true")...).CombinedOutput(); err != nil {
		e2etest.Lacks(t, "a network namespace: "+string(output))
	}
	return launcher
}

func readKnownDifferences(t *testing.T) knownDifferences {
	page, err := os.ReadFile(filepath.Join(e2etest.Root(t), differencesPage))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	return parseKnownDifferences(string(page))
}

func TestSuites(t *testing.T) {
	needLong(t)
	known, isolate := readKnownDifferences(t), isolator(t)

	// A suite holds a CPU of its own for all its runs.
	cpus := pinners(t)
	idle := make(chan []string, suitesAtOnce)
	for _, pin := range cpus[:min(len(cpus), suitesAtOnce)] {
		idle <- pin
	}

	var allTests, allDiffering atomic.Int64
	t.Cleanup(func() {
		tests, differing := allTests.Load(), allDiffering.Load()
		t.Logf("%d of %d tests differ", differing, tests)
		if 100*differing > maxDifferingPercent*tests {
			t.Errorf("at most %d%% may differ", maxDifferingPercent)
		}
	})
	for _, s := range suites {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			pin := <-idle
			defer func() { idle <- pin }()

			c := s.command(t, s.name)
			c.Launcher, c.Timeout = slices.Concat(isolate, pin), patience
			native := c.Run(t)
			if !lastLine.MatchString(native.Stdout) {
				t.Fatalf("the suite did not reach its end natively: %v", native)
			}
			recording, recorded := c.Record(t)
			tests, differing := s.compare(t, native, recorded, known)
			allTests.Add(int64(tests))
			allDiffering.Add(int64(differing))
			checkExact(t, recording, recorded)
		})
	}
}

func (s suite) compare(t *testing.T, native, recorded e2etest.Result, known knownDifferences) (tests, differing int) {
	want, got := parseOutcomes(native.Stdout), parseOutcomes(recorded.Stdout)
	names := want.differing(got)
	t.Logf("%d tests, %d differ; native: %v, recorded: %v", len(want), len(names), want.counts(), got.counts())
	if want.counts()["PASS"] == 0 {
		t.Fatalf("no test passed natively: %v", native)
	}
	if !lastLine.MatchString(recorded.Stdout) {
		t.Fatalf("the suite did not reach its end when recorded: %v", recorded)
	}
	if len(names) == 0 && recorded.Status != native.Status {
		t.Errorf("the native status was %d, but recording gave %v", native.Status, recorded)
	}
	for _, name := range names {
		if known.has(s.name, name) {
			t.Logf("%s: %s natively, %s recorded, as listed", name, want.of(name), got.of(name))
			continue
		}
		t.Errorf("%s: %s natively, %s recorded, and %s does not list it\nnative: %s\nrecorded: %s",
			name, want.of(name), got.of(name), differencesPage,
			leadUp(native.Stdout, name), leadUp(recorded.Stdout, name))
	}
	return len(want), len(names)
}

// leadUp returns what a suite printed just before a test's outcome, which usually explains it.
func leadUp(output, test string) string {
	const limit = 1500
	previous := 0
	for _, at := range outcomeLine.FindAllStringSubmatchIndex(output, -1) {
		if output[at[4]:at[5]] == test {
			return strings.ReplaceAll(output[max(previous, at[0]-limit):at[0]], "\x16", "")
		}
		previous = at[1]
	}
	return ""
}
