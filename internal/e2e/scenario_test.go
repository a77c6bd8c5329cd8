//go:build linux && amd64

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/recording"
)

func TestMain(m *testing.M) { e2etest.Main(m) }

// failed is the status with which reprise reports its own failures.
const failed = 125

// A fixture puts a program into a folder, and returns the words that run it.
type fixture func(t *testing.T, dir string) []string

func c(with e2etest.Toolchain, source string) fixture {
	return func(t *testing.T, dir string) []string {
		return []string{install(t, e2etest.C(t, with, filepath.Join("testdata", source)), dir)}
	}
}

func glibc(source string) fixture { return c(e2etest.Glibc, source) }

func golang(flags ...string) fixture {
	return func(t *testing.T, dir string) []string {
		return []string{install(t, e2etest.Go(t, "testdata/goprogram", flags...), dir)}
	}
}

func python(t *testing.T, dir string) []string {
	return []string{e2etest.Need(t, e2etest.Python), install(t, "testdata/program.py", dir)}
}

func node(t *testing.T, dir string) []string {
	return []string{e2etest.Need(t, "node"), install(t, "testdata/program.js", dir)}
}

// command returns the Command that runs one of the fixture's scenarios.
func (f fixture) command(t *testing.T, args ...string) e2etest.Command {
	t.Helper()
	return e2etest.Command{Args: append(f(t, e2etest.Dir(t)), args...), Dir: e2etest.Dir(t)}
}

// install copies a program into a folder.
func install(t *testing.T, program, dir string) string {
	t.Helper()
	// A child that another test forked meanwhile would keep the copy open, and so not executable.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	path := filepath.Join(dir, filepath.Base(program))
	must(t, os.WriteFile(path, []byte(readFile(t, program)), 0o755))
	return path
}

// A scenario is one run of a fixture, and what to expect of it.
type scenario struct {
	name   string // the fixture's first argument
	status int
	chance bool             // two recordings print different things
	oneOf  []recording.Kind // the recording has an event of one of these kinds
}

func killedBy(s syscall.Signal) int { return 128 + int(s) }

// checkAll checks each scenario in a subtest.
func checkAll(t *testing.T, f fixture, in e2etest.Command, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			s.check(t, f, in)
		})
	}
}

// checkWith checks each scenario of a C fixture with each toolchain.
func checkWith(t *testing.T, source string, scenarios []scenario, toolchains ...e2etest.Toolchain) {
	t.Parallel()
	for _, with := range toolchains {
		t.Run(with.Name, func(t *testing.T) { checkAll(t, c(with, source), e2etest.Command{}, scenarios) })
	}
}

// check runs the scenario natively, recorded and replayed, in the surroundings that in describes.
func (s scenario) check(t *testing.T, f fixture, in e2etest.Command) (recorded e2etest.Result) {
	t.Helper()
	programs := e2etest.Dir(t)
	in.Args = append(f(t, programs), s.name)
	afresh := func() e2etest.Command {
		cmd := in
		cmd.Dir = e2etest.Dir(t)
		must(t, os.Chmod(cmd.Dir, 0o777))
		return cmd
	}

	native := afresh().Run(t)
	if native.Status != s.status {
		t.Fatalf("the fixture is wrong: natively it must end with %d, and gave %v", s.status, native)
	}
	cmd := afresh()
	dir, recorded := cmd.Record(t)
	checkTransparent(t, native, recorded)
	if s.chance {
		if _, again := afresh().Record(t); again.Stdout == recorded.Stdout {
			t.Errorf("two recordings gave the same: %v", again)
		}
	}
	if len(s.oneOf) > 0 && countEvents(t, dir, s.oneOf...) == 0 {
		t.Errorf("the recording has none of the events %v", s.oneOf)
	}
	must(t, os.RemoveAll(programs))
	must(t, os.RemoveAll(cmd.Dir))
	checkReplay(t, in, dir, recorded)
	return recorded
}

// checkTransparent checks that being recorded did not change what a program does.
func checkTransparent(t failer, native, recorded e2etest.Result) {
	t.Helper()
	if want, got := steady(native.Stdout), steady(recorded.Stdout); recorded.Status != native.Status || got != want {
		t.Fatalf("recording changed the run: %s\nnative: %v\nrecorded: %v", firstDifference(want, got), native, recorded)
	}
}

// checkReplay checks that a recording is whole, and gives again what it gave.
func checkReplay(t *testing.T, in e2etest.Command, dir string, recorded e2etest.Result) {
	t.Helper()
	if gaps := e2etest.Gaps(t, dir); len(gaps) > 0 {
		t.Fatalf("the recording has gaps: %q", gaps)
	}
	checkSame(t, recorded, in.Reprise(t, "replay", dir).Run(t))
	if e2etest.Long() {
		checkTranslated(t, in, dir)
	}
}

// checkTranslated checks that every digest holds under the translator too.
func checkTranslated(t *testing.T, in e2etest.Command, dir string) {
	t.Helper()
	in.Timeout = 10 * time.Minute
	if counted := in.Reprise(t, "replay", dir, "--count").Run(t); counted.Status != 0 || counted.Stderr != "" || counted.Stdout == "0\n" {
		t.Fatalf("under the translator: %v", counted)
	}
}

func checkSame(t failer, recorded, replayed e2etest.Result) {
	t.Helper()
	if replayed != recorded {
		t.Fatalf("the replay differs: %s\nrecorded: %v\nreplayed: %v",
			firstDifference(recorded.Stdout, replayed.Stdout), recorded, replayed)
	}
}

// A failer is a test, or one case of a property.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// checkRefusal checks that reprise failed in an orderly way, with a message that has all the phrases.
func checkRefusal(t *testing.T, r e2etest.Result, phrases ...string) {
	t.Helper()
	if r.Status != failed || !strings.Contains(r.Stderr, "reprise: ") || strings.Contains(r.Stderr, "goroutine ") {
		t.Fatalf("want status %d and a message, got %v", failed, r)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.Stderr, phrase) {
			t.Errorf("the message lacks %q:\n%s", phrase, r.Stderr)
		}
	}
}

// steady returns the lines that are the same in every run.
func steady(output string) string {
	lines := slices.Collect(strings.Lines(output))
	return strings.Join(slices.DeleteFunc(lines, func(l string) bool { return l[0] == '~' }), "")
}

func firstDifference(want, got string) string {
	wanted, gotten := strings.Split(want, "\n"), strings.Split(got, "\n")
	for i := range min(len(wanted), len(gotten)) {
		if wanted[i] != gotten[i] {
			return fmt.Sprintf("line %d of stdout is %.200q, not %.200q", i+1, gotten[i], wanted[i])
		}
	}
	return "see the status and stderr"
}

func countEvents(t *testing.T, dir string, kinds ...recording.Kind) (n int) {
	t.Helper()
	e2etest.Events(t, dir, func(_ uint32, e *recording.Event) {
		if slices.Contains(kinds, e.Kind) {
			n++
		}
	})
	return n
}

// await waits for something that another process does in its own time.
func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
