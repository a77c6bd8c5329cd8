//go:build linux && amd64

package e2elatency

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/replay/trace"
)

// wantCause checks that a planted wait of a second is found, and that the parts of a call add up to it.
func (s site) wantCause(ref string, kind trace.Kind, texts ...string) {
	s.t.Helper()
	summary := ask[trace.Summary](s, "trace", ref)[0]
	s.t.Log(summary.Cause)
	wantTexts(s.t, summary.Cause, texts...)
	var sum time.Duration
	for _, spent := range summary.Kinds {
		sum += spent
	}
	if summary.Kinds[kind] < 800*time.Millisecond || (sum-summary.Duration).Abs() > time.Millisecond {
		s.t.Errorf("%s took %v, of which %v", ref, summary.Duration, summary.Kinds)
	}
}

func TestLogWriteThatHoldsLockIsNamed(t *testing.T) {
	t.Parallel()
	// The write begins before the call does, so the holder's stack is not one that was seen to be made.
	served := func(t *testing.T, argv ...string) site {
		s := newSite(t)
		s.recordFlags = []string{"--keyframe-spacing", "1ms"} // and it may be known only from a keyframe
		server := s.serve("logger", argv...)
		server.call("flush", "/flush?n=200000", "")
		time.Sleep(500 * time.Millisecond)
		server.call("held", "/log", "")
		server.stop()
		return s
	}
	t.Run("python", func(t *testing.T) {
		t.Parallel()
		served(t, template(t, "python", fixture(t, "planted"))...).wantCause("held", trace.Lock,
			"a lock in write_log (handler.py:", "was blocked in write(", "in flush_log (handler.py:")
	})
	t.Run("go", func(t *testing.T) {
		t.Parallel()
		served(t, e2etest.Go(t, "./testdata/golog")).wantCause("held", trace.Lock,
			"a lock in main.writeLog (main.go:", "in main.flushLog (main.go:", "Write")
	})
	t.Run("c", func(t *testing.T) {
		t.Parallel()
		s := newSite(t)
		ref, _ := s.record(e2etest.C(t, e2etest.Glibc, "testdata/locked.c", "-O0", "-g", "-pthread"))
		s.wantCause(ref, trace.Lock, "a lock in write_log (locked.c:", "was blocked in write(", "in flush_log (locked.c:")
	})
}

func TestWaitsAreToldApart(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) }))
	defer upstream.Close()
	s := newSite(t)
	server := s.serve("planted", template(t, "python", fixture(t, "planted"))...)
	arrival := func() string { return fmt.Sprint(time.Now().Add(-time.Second).UnixNano()) }
	server.call("cold", "/", "", "X-Start-Time", arrival())
	server.call("queued", "/", "", "X-Start-Time", arrival())
	server.call("nap", "/nap", "")
	server.call("pool", "/pool", "")
	server.call("upstream", "/upstream?url="+upstream.URL+"/rates?token=hunter2hunter2", "")
	server.call("busy", "/?n=200000", "")
	server.stop()

	s.wantCause("cold", trace.ColdStart, "cold start", "a replica to start")
	s.wantCause("queued", trace.Queueing, "queueing at the gateway")
	s.wantCause("nap", trace.SystemCall, "clock_nanosleep in nap (handler.py:")
	s.wantCause("pool", trace.SystemCall, "clock_nanosleep in nap (handler.py:", "on thread")
	s.wantCause("upstream", trace.SystemCall, "for GET "+upstream.URL+"/rates in handle")
	busy := s.run("trace", "busy")
	wantTexts(t, busy, "went to computation", "in spin.<locals>.<genexpr> (handler.py:", "~: estimated", "200001")
	if text := s.run("trace", "upstream") + s.run("trace", "upstream", "--format", "otlp"); strings.Contains(text, "hunter2") {
		t.Errorf("a secret is shown in\n%s", text)
	}
	if traced, counted := ask[trace.Summary](s, "trace", "busy")[0], ask[trace.Summary](s, "replay", "busy", "--count")[0]; traced.Instructions != counted.Instructions {
		t.Errorf("the trace has %d instructions, and the replay %d", traced.Instructions, counted.Instructions)
	}
}

func TestStartOfProcessForCallIsCold(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Env = append(s.Env, "Http_Method=GET", "Http_Path=/", "Http_Query=n=10")
	s.run(append([]string{"record", "--name", "forked", "--"}, template(t, "python", fixture(t, "planted"))...)...)
	summary := ask[trace.Summary](s, "trace", ask[struct{ ID string }](s, "ls")[0].ID)[0]
	if wantTexts(t, summary.Cause, "cold start"); summary.Kinds[trace.Computation] == 0 {
		t.Errorf("the handler's own time is missing from %v", summary.Kinds)
	}
}
