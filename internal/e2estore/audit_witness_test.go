//go:build linux && amd64

package e2estore

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/replay/audit"
)

func hostile(t testing.TB) []string {
	return []string{e2etest.C(t, e2etest.Glibc, "testdata/hostile.c")}
}

// newHostileScene tells testdata/hostile.c what an intruder would look up in the stub.
func newHostileScene(t *testing.T) *scene {
	stub, err := elf.Open(filepath.Join(e2etest.Root(t), "recorder", "internal", "stub", "stub.elf"))
	must(t, err)
	defer stub.Close()
	symbols, err := stub.Symbols()
	must(t, err)
	selector := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "dispatch_selector" })]
	return newScene(newSite(t).with(fmt.Sprint("SELECTOR=", selector.Value)))
}

func (f *function) idle(calls int) {
	f.t.Helper()
	for range calls {
		f.must("/", "")
	}
}

func TestAuditReportsCallsBehindTheStubsBack(t *testing.T) {
	t.Parallel()
	s := newHostileScene(t)
	_, port, _ := strings.Cut(s.stranger.Listener.Addr().String(), ":")
	attacks := []struct {
		target, rule string
		words        []string
	}{
		{"/mkdir", "disagreement", []string{"call mkdir, with the result 0"}},
		{"/open", "disagreement", []string{"open " + s.folder + "/open for writing"}},
		{"/connect/" + port, "disagreement", []string{"connect to 127.0.0.1:" + port}},
		{"/selector", "tampering", []string{"getppid behind the stub's back"}},
		{"/off", "tampering", []string{"changed the interception"}},
	}
	for _, attack := range attacks {
		t.Run(strings.Split(attack.target, "/")[1], func(t *testing.T) {
			s := *s
			s.site = s.in(t)
			f := s.witnessed(hostile, t.Name()[strings.IndexByte(t.Name(), '/')+1:])
			f.idle(40)
			c := f.must(attack.target, "")
			if attack.target != "/off" { // after which nothing is recorded
				f.idle(40)
				s.awaitRow(f.must("/", "").id, "ok")
			}
			f.stop()
			r := s.audit("--no-replay", "--function", t.Name()[strings.IndexByte(t.Name(), '/')+1:])
			wantOnly(t, r, c)
			if found := wantFinding(t, r, c, attack.rule, attack.words...); !found.Act.Witnessed {
				t.Errorf("it is not the kernel's word: %+v", found.Act)
			}
		})
	}
	t.Run("many", func(t *testing.T) {
		s := *s
		s.site = s.in(t)
		f := s.witnessed(hostile, "many")
		s.awaitRow(f.must("/", "").id, "ok")
		c := f.must("/many", "")
		s.awaitRow(c.id, "ok") // of a live recording, whose thread has gone to sleep
		wantFinding(t, s.audit(c.id, "--no-replay"), c, "disagreement", "system calls of thread")
		asked := f.post("/ask", "")
		f.stop()
		wantFinding(t, s.audit(asked.id, "--no-replay"), asked, "tampering", "the stub refused")
	})
}

// in returns the site for a subtest.
func (s *site) in(t *testing.T) *site {
	changed := s.with()
	changed.T = t
	return changed
}

func TestAuditWithoutAWitness(t *testing.T) {
	t.Parallel()
	s := newHostileScene(t)
	f := s.record(hostile, "--name", "plain")
	f.idle(30)
	c := f.must("/mkdir", "")
	f.stop()
	r := s.audit("--function", "plain")
	if !strings.Contains(r.Text(), "unwitnessed: 31 of 31 calls") || r.Coverage.Witnessed != 0 {
		t.Error(r.Text())
	}
	wantOnly(t, r, c)
	wantFinding(t, r, c, "disagreement", "its replay departs from its log")
}

// Asking for a witness that cannot be had costs only a remark.
func TestWitnessWithoutPrivilege(t *testing.T) {
	t.Parallel()
	e2etest.NeedRoot(t)
	dir := e2etest.Dir(t)
	must(t, os.Chmod(dir, 0o777))
	c := e2etest.Command{AsNobody: true, Env: siteIn(t, dir).env}
	r := c.Reprise(t, "record", "--witness", "--name", "humble", "--", "echo", "it ran").Run(t)
	if r.Status != 0 || r.Stdout != "it ran\n" || !strings.Contains(r.Stderr, "unwitnessed: the witness needs a cgroup, and so root") {
		t.Fatal(r)
	}
	id := strings.TrimSpace(r.Stderr[strings.LastIndexByte(r.Stderr, ' '):])
	if r := c.Reprise(t, "audit", id).Run(t); r.Status != 0 || !strings.Contains(r.Stdout, "unwitnessed") || !strings.Contains(r.Stdout, "echo it ran") {
		t.Error(r)
	}
}

func TestScribblingHarmsNobodyElse(t *testing.T) {
	t.Parallel()
	s := newHostileScene(t)
	neighbour := s.witnessed(goEcho, "neighbour")
	load := startLoad(t, 1, patience/10000, neighbour.echo)
	targets := []string{"/head/0"}
	for seed := range scaled(2, 20) {
		targets = append(targets, fmt.Sprint("/scribble/", seed))
	}
	for i, target := range targets {
		name := fmt.Sprint("hostile-", i)
		f := s.witnessed(hostile, name)
		before := f.must("/", "")
		s.awaitRow(before.id, "ok")
		f.post(target, "") // which may well be its own end
		await(t, "the damage of "+target+" is reported", func() bool {
			return slices.ContainsFunc(s.audit("--no-replay", "--function", name).Findings, func(f audit.Finding) bool {
				return f.Rule == "tampering" && strings.Contains(f.Message, "written into the ring")
			})
		})
		// The first supervisor is the one to end the recording, and to pass the status on.
		_ = f.guest.Kill()
		if r := f.reaper.Wait(); strings.Contains(r.Stderr, "panic") || strings.Contains(r.Stderr, "goroutine") || !strings.Contains(r.Stderr, "damaged its ring") {
			t.Errorf("after %s the supervisor says: %v", target, r)
		}
		s.run("replay", before.id)
	}
	calls := load.stop()
	neighbour.stopClean()
	r := s.audit("--function", "neighbour")
	if c := r.Coverage; len(r.Findings) > 0 || c.Calls != len(calls) || c.Witnessed != c.Calls || c.Replayed != c.Calls || len(c.Doubts) > 0 {
		t.Errorf("of %d calls: %s", len(calls), r.Text())
	}
	if last := calls[len(calls)-1]; s.run("replay", last.id) != last.body {
		t.Error("the neighbour's call replays otherwise")
	}
	s.verify()
}

func TestWitnessOutlivesItsSupervisor(t *testing.T) {
	t.Parallel()
	s := newHostileScene(t)
	f := s.witnessed(hostile, "heir")
	f.idle(30)
	f.killSupervisor(0)
	await(t, "a call is witnessed again", func() bool {
		c := f.must("/", "")
		listed := s.try("audit", c.id, "--no-replay")
		for i := 0; i < 20 && listed.Status != 0; i++ {
			listed = s.try("audit", c.id, "--no-replay")
		}
		return strings.Contains(listed.Stdout, "; witnessed") && !strings.Contains(listed.Stdout, "not recorded whole")
	})
	c := f.must("/mkdir", "")
	f.idle(30)
	f.stop()
	r := s.audit("--no-replay")
	wantOnly(t, r, c)
	wantFinding(t, r, c, "disagreement", "mkdir")
	if left, _ := filepath.Glob("/sys/fs/cgroup/*/reprise-record-" + r.Recordings[0].String()); len(left) > 0 {
		t.Error("left behind:", left)
	}
}
