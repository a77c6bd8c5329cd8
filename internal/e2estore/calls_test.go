//go:build linux && amd64

package e2estore

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"
)

func TestEveryCallIsRecorded(t *testing.T) {
	t.Parallel()
	inEachLanguage(t, "node", func(t *testing.T, echo program) {
		inBothStores(t, newSite, func(s *site) {
			f := s.record(echo, "--keyframe-spacing=50ms")
			l := startLoad(s, 8, 0, f.echo)
			l.await(scaled(2_000, 50_000))
			calls := append(l.stop(), f.post("/", "not JSON"))
			calls = append(calls, f.pipeline(s, "/", "/", "/")...)
			f.stopClean()
			s.checkAllRecorded(calls)
			s.checkReplays(calls, scaled(5, 40))
			s.verify()
		})
	})
}

func TestMixedWorkIsRecorded(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	f := s.record(fixture, "--keyframe-spacing=50ms")
	l := startLoad(s, 4, 0, f.mixedWork(s))
	l.await(scaled(200, 3_000))
	calls := l.stop()
	f.stopClean()
	s.checkAllRecorded(calls)
	s.checkReplays(calls, scaled(5, 80))
}

// pipeline sends several requests in one packet, and only then reads.
func (c *caller) pipeline(t testing.TB, targets ...string) (calls []call) {
	conn, err := net.Dial("tcp", c.address)
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	out, in := bufio.NewWriter(conn), bufio.NewReader(conn)
	for i, target := range targets {
		r := c.request(target, strings.NewReader(fmt.Sprint(i)))
		calls = append(calls, call{id: r.Header.Get("X-Call-Id"), target: target, sent: time.Now()})
		must(t, r.Write(out))
	}
	must(t, out.Flush())
	for i := range calls {
		calls[i].finish(http.ReadResponse(in, nil))
	}
	return calls
}

func TestShapesOfCalls(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	f := s.record(fixture, "--keyframe-spacing=50ms")
	expecting := f.request("/echo", strings.NewReader("after an interim response"))
	expecting.Header.Set("Expect", "100-continue")
	calls := []call{
		f.post("/echo", noise(3<<20)),
		f.send(f.request("/echo", iotest.HalfReader(strings.NewReader(noise(100_000))))), // in chunks
		f.send(expecting),
		f.post("/chunks", ""),
		f.post("/unframed", ""),
		f.post("/status?code=404", ""),
		f.post("/fail", "this"),
	}
	calls = append(calls, f.pipeline(t, "/echo", "/chunks", "/status?code=503")...)
	var overlapping []func() call
	for i := range 3 {
		_, wait := f.begin(f.request("/meet", strings.NewReader(fmt.Sprint(i))))
		overlapping = append(overlapping, wait)
	}
	for _, wait := range overlapping {
		calls = append(calls, wait())
	}
	f.stopClean()
	s.checkAllRecorded(calls)
	s.checkReplays(calls, len(calls))
}

func TestCallsAcrossKeyframes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	f := s.record(fixture, "--keyframe-spacing=50ms")
	// This call spans all the keyframes.
	_, wait := f.begin(f.request("/hang", nil))
	f.reaper.Line()
	l := startLoad(s, 1, 20*time.Millisecond, func() call { return f.post("/work", "") })
	l.await(40)
	calls := append(l.stop(), f.post("/release", ""), wait())
	f.stopClean()
	s.checkAllRecorded(calls)
	everything := s.run("gc", "--dry-run", "--json", "--max-age=1ms", "--keep-failures=1ms")
	if chapters := decodeLines[struct{ Chapters int }](s, everything)[0].Chapters; chapters < 3 {
		t.Errorf("each keyframe begins a chapter, and there are only %d", chapters)
	}
	s.checkReplays(calls, scaled(6, len(calls)))
}

func TestHungCall(t *testing.T) {
	t.Parallel()
	inBothStores(t, newSite, func(s *site) {
		f := s.record(fixture)
		id, wait := f.begin(f.request("/hang", strings.NewReader("stuck")))
		hung := s.awaitRow(id, "running")
		if r := s.try("replay", id); r.Status != 0 || r.Stdout != "" || !strings.Contains(r.Stderr, "hanging") {
			s.Errorf("the replay of a call that hangs gave %v", r)
		}
		calls := []call{f.post("/release", ""), wait()}
		if ended := s.awaitRow(id, "ok"); ended.ID != hung.ID {
			s.Errorf("its id has changed from %s to %s", hung.ID, ended.ID)
		}
		s.checkReplay(hung.ID, calls[1]) // while it is still being recorded
		f.stopClean()
		s.checkAllRecorded(calls)
	})
}

func TestCallsWithoutAnAnswer(t *testing.T) {
	t.Parallel()
	nothing := func(*function, context.CancelFunc) {}
	for name, c := range map[string]struct {
		target          string
		meanwhile       func(f *function, leave context.CancelFunc)
		outcome, detail string
		status          int // of record, if the server ends by itself
	}{
		"hang-up":  {"/drop", nothing, "error", "hung up", 0},
		"segfault": {"/segfault", nothing, "crash", "SIGSEGV", 128 + int(syscall.SIGSEGV)},
		"abort":    {"/abort", nothing, "crash", "SIGABRT", 128 + int(syscall.SIGABRT)},
		"exit":     {"/exit", nothing, "crash", "status 3", 3},
		"timeout": {"/outwait", func(f *function, leave context.CancelFunc) {
			f.reaper.Line()
			time.Sleep(500 * time.Millisecond) // a caller that closes at once may only have ended its request
			leave()
		}, "timeout", "caller", 0},
		"kill": {"/hang", func(f *function, _ context.CancelFunc) {
			f.reaper.Line()
			must(f.t, f.guest.Kill())
		}, "killed", "SIGKILL", 128 + int(syscall.SIGKILL)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			f := s.record(fixture)
			before := f.echo()
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			id, wait := f.begin(f.request(c.target, strings.NewReader("last words")).WithContext(ctx))
			if c.meanwhile(f, leave); wait().err == nil {
				t.Fatal("the call was answered")
			}
			if s.awaitRow(id, c.outcome); c.status == 0 {
				f.stopClean()
			} else if r := f.reaper.Wait(); r.Status != c.status {
				t.Errorf("want status %d: %v", c.status, r)
			}

			failed := s.ls("--failed")
			if len(failed) != 1 {
				t.Fatalf("want one failure: %+v", s.ls())
			}
			if r := failed[0]; r.CallID != id || !r.Recorded || r.Status != 0 || r.Outcome != c.outcome || !strings.Contains(r.Detail, c.detail) {
				t.Errorf("want %s with %q: %+v", c.outcome, c.detail, r)
			}
			s.checkReplay(id, call{id: id})
			s.checkReplay(before.id, before)
		})
	}
}

func TestRepeatedCallID(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var attempts []call
	for _, targets := range [][]string{{"/fail", "/fail"}, {"/echo"}} {
		f := s.record(fixture)
		for _, target := range targets {
			r := f.request(target, strings.NewReader("order"))
			r.Header.Set("X-Call-Id", "retried")
			attempts = append(attempts, f.send(r))
			must(t, f.echo().err)
		}
		f.stopClean()
	}
	rows := s.ls("retried")
	if len(rows) != len(attempts) {
		t.Fatalf("want %d attempts: %+v", len(attempts), rows)
	}
	for i, c := range attempts {
		if r := rows[len(rows)-1-i]; !r.describes(c) {
			t.Errorf("attempt %d got %d, but is listed as %+v", i, c.status, r)
		} else {
			s.checkReplay(r.ID, c)
		}
	}
	if r := s.try("replay", "retried"); r.Stdout != attempts[2].body || !strings.Contains(r.Stderr, "attempt") {
		t.Errorf("want the last attempt, and word of the others: %v", r)
	}
}
