//go:build linux && amd64

package compat

import (
	"debug/elf"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/recording"
)

// A server is a program under testdata, and what it runs on.
type server struct {
	name    string
	workers int    // processes that answer requests
	runsOn  string // what it must say on stderr, to prove that it is the intended subject
	args    func(t *testing.T) []string
}

var servers = []server{
	{"gunicorn", 2, "Booting worker", gunicorn},
	{"waitress", 1, "", debianPython([]string{"flask", "waitress"}, "waitress_server.py")},
	{"uvicorn", 1, "", debianPython([]string{"uvicorn"}, "uvicorn_server.py")},
	{"numpy", 1, "OpenBLAS", debianPython([]string{"numpy"}, "threaded_server.py", "numpy_handler")},
	{"pillow", 1, "libjpeg", debianPython([]string{"PIL"}, "threaded_server.py", "pillow_handler")},
	{"python3.12", 1, "Python 3.12.", newerPython("python3.12")},
	{"python3.13", 1, "Python 3.13.", newerPython("python3.13")},
	{"express", 1, "", func(t *testing.T) []string { return express(t, e2etest.Need(t, "node")) }},
	{"express-node22", 1, "Node.js v22.", func(t *testing.T) []string {
		return express(t, needInterpreter(t, "node22", "node"))
	}},
	{"nethttp", 1, "", func(t *testing.T) []string { return []string{e2etest.Go(t, fixture(t, "nethttp"))} }},
	{"musl", 1, "", dynamicMusl},
}

func gunicorn(t *testing.T) []string {
	needPythonModules(t, "flask", "gunicorn")
	return []string{
		e2etest.Need(t, "/usr/bin/gunicorn"), "--workers=2", "--bind=127.0.0.1:0",
		"--config=gunicorn_hooks.py", "flask_app:app",
	}
}

func debianPython(modules []string, args ...string) func(*testing.T) []string {
	return func(t *testing.T) []string {
		needPythonModules(t, modules...)
		return append([]string{e2etest.Python}, args...)
	}
}

func newerPython(folder string) func(*testing.T) []string {
	return func(t *testing.T) []string {
		return []string{needInterpreter(t, folder, "python3"), "threaded_server.py", "plain_handler"}
	}
}

func express(t *testing.T, node string) []string {
	needExpress(t, node)
	return []string{node, "express_server.js"}
}

func dynamicMusl(t *testing.T) []string {
	program := e2etest.C(t, e2etest.Musl, fixture(t, "threaded_server.c"))
	f, err := elf.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	// glibc's is libc.so.6.
	if libraries, err := f.ImportedLibraries(); err != nil || !slices.Equal(libraries, []string{"libc.so"}) {
		t.Fatalf("the server should link musl dynamically, but links %q (%v)", libraries, err)
	}
	return []string{program}
}

func (s server) command(t *testing.T) e2etest.Command {
	return e2etest.Command{
		Args:    s.args(t),
		Dir:     fixture(t, "."),
		Env:     []string{"PYTHONDONTWRITEBYTECODE=1", "NODE_PATH=" + debianNodeModules},
		Timeout: patience,
	}
}

func TestServers(t *testing.T) {
	needLong(t)
	for _, s := range servers {
		t.Run(s.name, func(t *testing.T) {
			c := s.command(t)

			// A native run on one CPU, as a guest has, tells how long the recorded one will take.
			pinned := c
			pinned.Launcher = pinners(t)[0]
			p := pinned.Start(t)
			native, _ := s.exercise(t, "native", p, p.Line())
			interval := native.end.Sub(native.start) / 3

			dir, p, firstLine := c.RecordServer(t, "--keyframe-every", interval.String())
			l, recorded := s.exercise(t, "recorded", p, firstLine)
			checkExact(t, dir, recorded)

			from := l.underWay.Sub(startOf(t, dir))
			checkTail(t, replay(t, dir, "--from", from.String()), recorded)
		})
	}
}

// exercise sends the load, stops the server, and checks that both sides agree on the responses.
func (s server) exercise(t *testing.T, arm string, p *e2etest.Process, firstLine string) (load, e2etest.Result) {
	address, ok := strings.CutPrefix(firstLine, "listening on ")
	if !ok {
		t.Fatalf("%s: the first line is %q", arm, firstLine)
	}
	l, err := sendLoad(address)
	if err != nil {
		t.Errorf("%s: %v", arm, err)
	}
	p.Signal(syscall.SIGTERM)
	r := p.Wait()
	if err != nil || r.Status != 0 || !strings.Contains(r.Stderr, s.runsOn) {
		t.Fatalf("%s: want every answer, status 0 and %q on stderr, got %v", arm, s.runsOn, r)
	}
	if total, workers := finalTally(r.Stdout); total != l.tally || workers != s.workers {
		t.Fatalf("%s: %d workers served %+v, want %d and %+v", arm, workers, total, s.workers, l.tally)
	}
	t.Logf("%s: %d requests in %v", arm, l.count, l.end.Sub(l.start).Round(time.Millisecond))
	return l, r
}

// finalTally adds up the last lines of the workers that served anything.
func finalTally(stdout string) (total tally, workers int) {
	for line := range strings.Lines(stdout) {
		var pid int
		var own tally
		_, err := fmt.Sscanf(line, "%d finished %d digest %x\n", &pid, &own.count, &own.digest)
		if err == nil && own.count > 0 {
			total.count += own.count
			total.digest += own.digest
			workers++
		}
	}
	return total, workers
}

func startOf(t *testing.T, dir string) time.Time {
	r, err := recording.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	return r.Manifest.Started
}

// checkTail requires that a replay from a keyframe skipped some responses and computed all the
// rest. Each process starts at a keyframe of its own, so each is compared by itself.
func checkTail(t *testing.T, tail, whole e2etest.Result) {
	t.Helper()
	if tail.Status != 0 {
		t.Fatalf("the replay from a keyframe gave %v", tail)
	}
	_, digests, _ := strings.Cut(whole.Stdout, "\n")
	want, got := linesByProcess(digests), linesByProcess(tail.Stdout)
	if len(got) != len(want) {
		t.Fatalf("want the digests of %d workers and nothing else from a keyframe, got %v", len(want), tail)
	}
	for pid, all := range want {
		rest := got[pid]
		if len(rest) > len(all) || !slices.Equal(rest, all[len(all)-len(rest):]) {
			t.Errorf("from a keyframe, process %s printed\n%q\nwhich is not the end of\n%q", pid, rest, all)
		} else if len(rest) < 2 { // the last line alone takes no response to compute
			t.Errorf("from a keyframe, process %s served too little: %q", pid, rest)
		}
	}
	replayed, recorded := strings.Count(tail.Stdout, "\n"), strings.Count(digests, "\n")
	t.Logf("from a keyframe: the last %d of %d digests", replayed, recorded)
	if replayed == recorded {
		t.Error("the replay from a keyframe skipped nothing")
	}
}

func linesByProcess(stdout string) map[string][]string {
	lines := map[string][]string{}
	for line := range strings.Lines(stdout) {
		pid, _, _ := strings.Cut(line, " ")
		lines[pid] = append(lines[pid], line)
	}
	return lines
}
