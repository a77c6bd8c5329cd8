//go:build linux && amd64

package debug

import (
	"strings"
	"testing"

	"github.com/google/go-dap"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// openAtFailure records a script, and debugs it.
func openAtFailure(t *testing.T, interpreter, fixture string) (*editor, e2etest.Result) {
	s := newSite(t)
	ref, recorded := s.record(e2etest.Need(t, interpreter), s.file(fixture))
	e := s.debug(fixture, ref)
	e.move("configurationDone", "exception", "fails")
	return e, recorded
}

const wentOn = "went on after that"

func TestEndlessRecursionOpensAtItsDeepestFrame(t *testing.T) {
	t.Parallel()
	e, recorded := openAtFailure(t, e2etest.Python, "recurses.py")
	if e.wantValue("depth", strings.TrimSpace(recorded.Stdout)); !strings.HasPrefix(e.stop.Text, "RecursionError") || strings.Contains(e.stop.Text, wentOn) {
		t.Errorf("it stops for %q", e.stop.Text)
	}
}

func TestHandledExceptionsAreDoubted(t *testing.T) {
	t.Parallel()
	e, _ := openAtFailure(t, e2etest.Python, "recovers.py")
	wantTexts(t, e.stop.Text, "ValueError", wentOn)
}

func TestNodePassesOverASlowFunction(t *testing.T) {
	t.Parallel()
	e, recorded := openAtFailure(t, "node", "slow.js")
	e.wantValue("sum", strings.TrimSpace(recorded.Stdout))
	if wantTexts(t, e.output["important"], "the function at slow.js:4 computes too long"); strings.Contains(e.output["important"], "departs") {
		t.Error(e.output)
	}
}

// Conditions are tried in batches that double, so these lie at the edges of some, and within others.
func TestReverseContinueStopsAtEachTrueCondition(t *testing.T) {
	t.Parallel()
	e, _ := openAtFailure(t, e2etest.Python, "countdown.py")
	adds := marked(t, "countdown.py", "adds")
	e.setBreakpoints(dap.SourceBreakpoint{Line: adds, Condition: "i in (299, 297, 293, 285, 240, 239)"}, dap.SourceBreakpoint{Line: adds, Condition: "i < 1"})
	for _, want := range []string{"299", "297", "293", "285", "240", "239", "0"} {
		e.move("reverseContinue", "breakpoint", "adds")
		e.wantValue("i", want)
	}
	e.setBreakpoints(dap.SourceBreakpoint{Line: adds, Condition: "1 // (i - 100) > 1"})
	e.move("restart", "exception", "fails")
	e.move("reverseContinue", "breakpoint", "adds")
	e.wantValue("i", "100")
	wantTexts(t, e.stop.Text, "the condition", "ZeroDivisionError")
}

func TestNodeGetsTheInputOfACallWhoseSiteWasPatched(t *testing.T) {
	t.Parallel()
	e, _ := openAtFailure(t, "node", "patched.js")
	wantTexts(t, e.stop.Text, "Error: The recorder")
}
