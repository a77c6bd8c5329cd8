//go:build linux && amd64

package e2estore

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/service"
)

// script returns the program that runs a fixture in Python.
func script(name string, args ...string) program {
	return func(t testing.TB) []string {
		path := filepath.Join(e2etest.Root(t), "internal", "e2estore", "testdata", name)
		return append([]string{e2etest.Need(t, e2etest.Python), path}, args...)
	}
}

// moveToLastCore returns that core.
func (f *function) moveToLastCore() (core int) {
	var all, last unix.CPUSet
	must(f.t, unix.SchedGetaffinity(0, &all))
	for i := range 1024 {
		if all.IsSet(i) {
			core = i
		}
	}
	last.Set(core)
	must(f.t, unix.SchedSetaffinity(f.guest.Pid, &last))
	return core
}

// flipBit does to a byte of the guest's what faulty memory would.
func (f *function) flipBit(addr int64) {
	memory, err := os.OpenFile(fmt.Sprintf("/proc/%d/mem", f.guest.Pid), os.O_RDWR, 0)
	if err != nil {
		e2etest.Lacks(f.t, "the right to write to another process's memory")
	}
	defer memory.Close()
	var b [1]byte
	_, err = memory.ReadAt(b[:], addr)
	must(f.t, err)
	_, err = memory.WriteAt([]byte{b[0] ^ 1<<5}, addr)
	must(f.t, err)
}

func TestAFlippedBitIsFlagged(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	f := s.record(script("flipped.py"), "--keyframe-spacing=0")
	sound := f.post("/", "")
	var addr int64
	_, err := fmt.Sscan(sound.body, &addr)
	must(t, err)
	core := f.moveToLastCore()
	f.flipBit(addr)
	flipped := f.post("/", "")
	if f.stop(); !strings.HasSuffix(sound.body, " hello") || !strings.HasSuffix(flipped.body, " Hello") {
		t.Fatalf("the answers are %+v and %+v", sound, flipped)
	}
	s.run("record", "--", "true")
	id := byCallID(s.ls())[flipped.id].ID
	host, err := os.Hostname()
	must(t, err)

	r := s.try("verify", "--replay")
	for _, want := range []string{id + " flipped: SUSPECT", fmt.Sprintf("core %d of host %s:", core, host), "whole: 2 recordings", "exact: 2 of 3 replays (66.6%)"} {
		if r.Status != 1 || !strings.Contains(r.Stdout, want) {
			t.Errorf("%q is missing: %v", want, r)
		}
	}
	type report struct {
		Whole   bool
		Replays struct {
			Exact, Suspect int
			ExactShare     float64
		}
	}
	if got := decodeLines[report](t, s.run("verify", "--replay", sound.id, "--json"))[0]; got.Replays.Exact != 1 || got.Replays.ExactShare != 1 {
		t.Errorf("the call before the flip gives %+v", got)
	}
	if got := decodeLines[report](t, s.try("verify", "--replay", "--sample=1", "--json").Stdout)[0]; !got.Whole || got.Replays.Exact+got.Replays.Suspect != 1 {
		t.Errorf("a sample of one gives %+v", got)
	}
	s.refuses([]string{"verify", id}, "go with --replay")
	s.refuses([]string{"verify", "--replay", "--sample=-1"}, "0 for all")
	s.refuses([]string{"verify", "--replay", "nonesuch"}, "nonesuch")

	s.awaitMetrics(
		fmt.Sprintf(`reprise_verify_suspects_total{core="%d",host="%s",namespace="openfaas-fn"} 1`, core, host),
		`reprise_verify_replays_total{namespace="openfaas-fn",verdict="exact"} 2`, `reprise_verify_exact_ratio{namespace="openfaas-fn"} 0.666`,
	)
}

// awaitMetrics runs the replay service on the site's store.
func (s *site) awaitMetrics(series ...string) {
	authority, err := access.Open(s.home)
	must(s, err)
	password, err := os.ReadFile(filepath.Join(s.home, "password"))
	must(s, err)
	replays, err := service.New(service.Config{Store: store.Config{Home: s.home}, Authority: authority, VerifyEvery: time.Millisecond})
	must(s, err)
	defer replays.Close()
	// Its worker gives way to all other tests.
	for deadline := time.Now().Add(8 * patience); ; time.Sleep(200 * time.Millisecond) {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil)
		r.SetBasicAuth(access.AdminUser, strings.TrimSpace(string(password)))
		replays.ServeHTTP(w, r)
		if !slices.ContainsFunc(series, func(want string) bool { return !strings.Contains(w.Body.String(), want) }) {
			return
		} else if time.Now().After(deadline) {
			s.Fatalf("%q are not all in\n%s", series, w.Body)
		}
	}
}
