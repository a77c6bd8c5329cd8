//go:build linux && amd64

package e2estore

import (
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestStoreOutage(t *testing.T) {
	t.Parallel()
	for name, when := range map[string]span{"middle": {}, "start": {fromStart: true}, "end": {toEnd: true}, "all": {true, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inEachLanguage(t, "go", func(t *testing.T, echo program) { checkOutage(newSite(t).withBucket(), echo, when) })
		})
	}
}

// A span says when a fault begins and ends. The zero span lies in the middle of a recording.
type span struct{ fromStart, toEnd bool }

func checkOutage(s *site, echo program, when span) {
	if when.fromStart {
		s.s3.Stop()
	}
	f := s.record(echo, "--keyframe-spacing=100ms")
	l := startLoad(s, 4, 10*time.Millisecond, f.echo)
	if !when.fromStart {
		await(s, "a call to reach the bucket", func() bool { return len(s.elsewhere().ls()) > 0 })
		s.s3.Stop()
	}
	s.awaitRecording(l)
	if !when.toEnd {
		must(s, s.s3.Restart())
		s.awaitRecording(l)
	}
	calls := l.stop()
	recorded := f.stop()
	if recorded.Status != 0 || strings.Contains(recorded.Stderr, "spool") != when.toEnd {
		s.Errorf("record should tell of the spool just if something stays there: %v", recorded)
	}
	s.checkAllRecorded(calls)
	if when.fromStart && when.toEnd {
		s.checkReplays(calls, 1) // from the spool alone
	}
	if when.toEnd {
		must(s, s.s3.Restart())
		later := s.record(echo)
		await(s, "a later run to upload the rest", func() bool { return len(s.elsewhere().ls()) == len(calls) })
		later.stopClean()
	}

	other := s.elsewhere()
	other.checkAllRecorded(calls)
	other.checkReplays(calls, scaled(3, 20))
	other.verify()
	s.verify()
}

// An outage that outlasts the spool is a gap.
func TestSpoolOverflows(t *testing.T) {
	t.Parallel()
	s := newSite(t).withBucket().with("REPRISE_SPOOL_LIMIT=16MiB")
	f := s.record(goEcho)
	l := startLoad(s, 2, 10*time.Millisecond, f.echo)
	s.awaitRecording(l)
	s.s3.Stop()
	bulky := startLoad(s, 1, 0, func() call { return f.post("/", `"`+noise(256<<10)+`"`) })
	bulky.await(200)
	calls := bulky.stop()
	if size := sizeOf(filepath.Join(s.home, "spool")); size > 17<<20 {
		t.Errorf("the spool has grown to %d bytes", size)
	}
	must(t, s.s3.Restart())
	s.awaitRecording(l)
	calls = inOrder(append(calls, l.stop()...))
	f.stop()

	other := s.elsewhere()
	stretches := other.checkAccounted(calls, "spool is full")
	if len(stretches) < 2 {
		t.Error("there is no gap")
	}
	for _, stretch := range stretches {
		other.checkReplays(stretch, scaled(2, 10))
	}
	other.verify()
}
