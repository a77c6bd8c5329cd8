package witness

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/internal/testimony"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A watched is a cgroup with a witness.
type watched struct {
	*Witness
	t      *testing.T
	cgroup string
}

// watch leaves closing the witness to its caller.
func watch(t *testing.T, dir string) *watched {
	t.Helper()
	e2etest.NeedRoot(t)
	listener, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: "@" + rand.Text()})
	must(t, err)
	defer listener.Close()
	socket, err := listener.File()
	must(t, err)
	defer socket.Close()
	w, err := Open(Options{Dir: dir, Started: time.Now(), Stub: socket, Listener: socket, Wake: func() {}})
	must(t, err)
	cgroup, err := MakeCgroup("witness-test-" + rand.Text())
	must(t, err)
	t.Cleanup(func() { RemoveCgroup(cgroup) })
	must(t, w.Watch(cgroup))
	return &watched{w, t, cgroup}
}

func (w *watched) run(args ...string) {
	w.t.Helper()
	cgroup, err := os.Open(w.cgroup)
	must(w.t, err)
	defer cgroup.Close()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
	if out, err := cmd.CombinedOutput(); err != nil {
		w.t.Fatalf("%v: %s", err, out)
	}
}

func (w *watched) heard() (t testimony.Testimony) {
	w.Hear(&t, true)
	return t
}

const everything = `
import os, socket, sys
folder = sys.argv[1]
os.symlink(folder + "/real", folder + "/link")
os.chdir(folder)
open("link", "w").close()
open("real").close()
deep = "/".join(["d"] * 60)
os.makedirs(deep)
open(deep + "/end", "w").close()
server = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(server.getsockname())
server.accept()
socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", server.getsockname())
os.setuid(65534)
os.execv("/bin/true", ["true", "one two", "three"])
`

func TestSightings(t *testing.T) {
	w, other := watch(t, t.TempDir()), t.TempDir()
	defer w.Close()
	w.run(e2etest.Need(t, e2etest.Python), "-B", "-c", everything, other)
	must(t, os.WriteFile(filepath.Join(other, "outside"), nil, 0o600))

	heard, port := w.heard(), int64(0)
	var got []string
	for _, s := range heard.Sightings[1:] { // after Python's own start
		switch s.Kind {
		case testimony.Accept:
			port = s.Value
		case testimony.Open, testimony.Connect, testimony.Datagram:
			s.Value = 0
		}
		got = append(got, fmt.Sprintf("%d %s %.20q %d", s.Kind, s.Subject, s.Detail, s.Value))
		if s.Process == 0 || s.Thread != s.Process || s.Parent != uint32(os.Getpid()) || s.Time <= 0 || s.Time > time.Hour {
			t.Errorf("%+v", s)
		}
	}
	program, err := filepath.EvalSymlinks("/bin/true")
	must(t, err)
	want := []string{
		fmt.Sprintf(`6 %s/real "link" 0`, other), fmt.Sprintf(`6 .../%send %q 0`, strings.Repeat("d/", 39), strings.Repeat("d/", 10)),
		fmt.Sprintf(`3 127.0.0.1:%d "" 0`, port), fmt.Sprintf(`5 127.0.0.1 "" %d`, port), fmt.Sprintf(`4 127.0.0.1:%d "" 0`, port),
		`7  "" 65534`, fmt.Sprintf(`1 %s "true\x00one two\x00three\x00" 65534`, program),
	}
	if !slices.Equal(got, want) || heard.Lost != 0 {
		t.Errorf("got, with %d lost:\n%s\nwant:\n%s", heard.Lost, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// Nothing is dropped uncounted, and a flood costs no other cgroup anything.
func TestFloodIsCounted(t *testing.T) {
	const opens = 20_000
	dir := t.TempDir()
	loud, quiet := watch(t, dir), watch(t, dir)
	defer loud.Close()
	defer quiet.Close()
	loud.run("/bin/sh", "-c", fmt.Sprintf("i=0; while [ $((i+=1)) -le %d ]; do : >/dev/null; done", opens))
	quiet.run("/bin/true")
	if heard := loud.heard(); heard.Lost == 0 || heard.Lost+uint64(len(heard.Sightings)) != opens+2 { // with its start, and its end
		t.Errorf("%d are heard, and %d lost", len(heard.Sightings), heard.Lost)
	}
	if heard := quiet.heard(); heard.Lost != 0 || len(heard.Sightings) != 1 {
		t.Errorf("%+v", heard)
	}
	loud.run("/bin/true")
	if heard := loud.heard(); heard.Lost != 0 || len(heard.Sightings) != 1 {
		t.Errorf("afterwards: %+v", heard)
	}
}

func TestProgramsAreSharedAndLeaveNothing(t *testing.T) {
	dir := t.TempDir()
	first, second := watch(t, dir), watch(t, dir)
	own, err := first.receipt()
	must(t, err)
	if joined, err := second.receipt(); err != nil || !slices.Equal(joined.Tracepoints, own.Tracepoints) {
		t.Fatalf("%+v and %+v: %v", own, joined, err)
	}
	// The first is as good as killed: it never releases its cgroup.
	abandoned := first.scope.Cgroup
	first.scope.Cgroup = 0
	first.Close()
	RemoveCgroup(first.cgroup)
	second.run("/bin/true")
	if heard := second.heard(); len(heard.Sightings) != 1 {
		t.Errorf("without the first: %+v", heard)
	}
	third := watch(t, dir)
	if err := third.scopes.Lookup(abandoned, new(kernelScope)); !errors.Is(err, ebpf.ErrKeyNotExist) {
		t.Errorf("the abandoned scope gives %v", err)
	}
	second.Close()
	third.Close()
	for _, id := range own.Tracepoints {
		if l, err := link.NewFromID(id); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("a tracepoint is left: %v, %v", l, err)
		}
	}
	watch(t, dir).Close() // whose receipt is stale
}

func TestOwnCgroupIsNoContainers(t *testing.T) {
	if dir, err := CgroupOf(os.Getpid()); err == nil {
		t.Errorf("a witness would watch its own supervisor, in %s", dir)
	}
}
