//go:build linux && amd64

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/recording"
)

// A puppet is a guest that does what the test tells it to, when it tells it: see testdata/puppet.c.
type puppet struct {
	*e2etest.Process
	t      *testing.T
	dir    string // the recording
	orders *os.File
}

// startPuppet starts to record a puppet under a folder, with these flags of "reprise record".
func startPuppet(t *testing.T, under string, flags ...string) *puppet {
	t.Helper()
	dir := filepath.Join(under, "recording")
	p := runPuppet(t, puppetCommand(t).Recorded(t, dir, flags...))
	p.dir = dir
	return p
}

func puppetCommand(t *testing.T) e2etest.Command { return glibc("puppet.c").command(t, "obey") }

func runPuppet(t *testing.T, cmd e2etest.Command) *puppet {
	t.Helper()
	stdin, orders, err := os.Pipe()
	must(t, err)
	defer stdin.Close()
	t.Cleanup(func() { orders.Close() })
	cmd.Stdin = stdin
	p := &puppet{Process: cmd.Start(t), t: t, orders: orders}
	p.Line()
	return p
}

// order returns the answer, which no other order gets.
func (p *puppet) order(word string) string {
	p.t.Helper()
	_, err := fmt.Fprintln(p.orders, word)
	must(p.t, err)
	answer := p.Line()
	if !strings.Contains(answer, word) {
		p.t.Fatalf("%s was answered with %q", word, answer)
	}
	return answer
}

// finish lets the puppet end, which it must do in good order.
func (p *puppet) finish() e2etest.Result {
	p.t.Helper()
	p.orders.Close()
	r := p.Wait()
	if r.Status != 0 {
		p.t.Fatalf("recorded: %v", r)
	}
	return r
}

// awaitKeyframe waits until one more keyframe is stored.
func (p *puppet) awaitKeyframe() {
	p.t.Helper()
	before := len(keyframes(p.dir))
	await(p.t, "a keyframe", func() bool { return len(keyframes(p.dir)) > before })
}

// awaitStored waits until the log has the writing of an answer.
func (p *puppet) awaitStored(answer string) {
	p.t.Helper()
	await(p.t, "the log to be stored", func() (found bool) {
		var printing bool
		eventsSoFar(p.dir, func(e *recording.Event) {
			for _, f := range e.Effects {
				printing = printing || f.Op == recording.Saw && strings.Contains(string(f.Data), answer)
				found = found || printing && f.Op == recording.Print
			}
		})
		return found
	})
}

// awaitResumption waits until the log has a gap, and a keyframe after the last one.
func (p *puppet) awaitResumption() {
	p.t.Helper()
	await(p.t, "a keyframe after a gap", func() bool {
		var gap, resumed bool
		eventsSoFar(p.dir, func(e *recording.Event) {
			gap = gap || e.Kind == recording.Gap
			resumed = gap && (e.Kind == recording.Keyframe || resumed && e.Kind != recording.Gap)
		})
		return resumed
	})
}

// eventsSoFar visits what can be read of a root log that may still be growing.
func eventsSoFar(dir string, visit func(*recording.Event)) {
	r, err := recording.Open(dir)
	if err != nil {
		return
	}
	defer r.Close()
	log, err := r.OpenLog(recording.RootLog)
	if err != nil {
		return
	}
	defer log.Close()
	for e, err := log.Next(); err == nil; e, err = log.Next() {
		visit(e)
	}
}

type keyframe struct {
	id   uint32
	time time.Duration
}

func (k keyframe) part() string { return fmt.Sprint("keyframes/", k.id) }

// keyframes lists those that are complete.
func keyframes(dir string) (found []keyframe) {
	eventsSoFar(dir, func(e *recording.Event) {
		if k := (keyframe{e.Number, e.Time}); e.Kind == recording.Keyframe {
			if _, err := os.Stat(filepath.Join(dir, k.part())); err == nil {
				found = append(found, k)
			}
		}
	})
	return found
}
