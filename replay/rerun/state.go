//go:build linux && amd64

package rerun

import (
	"fmt"
	"slices"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
	"github.com/reprise-faas/reprise/replay/rerun/internal/verdict"
)

// probe is for a call that did not find the process as it had then. It is run once more, with all else the same, so
// whatever differs between the two runs is due to what the first has left behind. It reports whether that is so.
func (r *runner) probe(c *script.Case, take *script.Take, f verdict.Finding, missed int) (*script.Take, verdict.Finding, bool, error) {
	cause := fmt.Sprintf("%d of the calls that its process had served before were not rerun; --history runs more of them first", missed)
	if missed == 0 {
		cause = "the program has had to be started again since its first call"
	} else if r.process.Manifest.Excerpt.OtherCalls > 0 {
		cause = fmt.Sprintf("its process had served %d other calls, which an exported call does not have", missed)
	}
	second, again, state, err := take, f, false, error(nil)
	if take.Outcome != recording.OutcomeCrash && take.Outcome != recording.OutcomeTimeout { // which leave no process
		second, again, err = r.attempt(c, 0)
	}
	switch {
	case err != nil:
	case again.Verdict == Same:
		again.Notes = append(again.Notes, "this is a second run: the first differed for want of in-process state from earlier calls, such as a cache")
		return second, again, true, nil
	case !agree(f, again):
		if state, err = r.isSteady(c, f); state {
			f.Notes = append(f.Notes, "in-process state from earlier calls, such as a counter, a cache or a seeded generator, decides this: "+
				"a second run with the same input gave another result; "+cause)
		} else {
			f.Notes = append(f.Notes, "its result varies from run to run, as with a race or a duration that is not the recorded one; --ignore lets that pass")
		}
	case f.Verdict == Unanswered || f.Verdict == Changed:
		f.Notes = append(f.Notes, "if the function keeps in-process state, such as a cache, that may be the cause: "+cause)
	}
	return take, f, state, err
}

func agree(a, b verdict.Finding) bool {
	return a.Verdict == b.Verdict && slices.Equal(a.Differences, b.Differences)
}

// isSteady reports whether a call has one result in two new processes. The answer stands for all that differ in the same places.
func (r *runner) isSteady(c *script.Case, f verdict.Finding) (bool, error) {
	places := string(f.Verdict)
	for _, d := range f.Differences[:min(len(f.Differences), 1)] {
		places += d.Path
	}
	if steady, known := r.steady[places]; known {
		return steady, nil
	}
	var findings [2]verdict.Finding
	for i := range findings {
		s, err := r.open(c)
		if err == nil {
			_, findings[i], err = r.attemptOn(s, c, 0)
			s.Close()
		}
		if err != nil {
			return false, err
		}
	}
	r.steady[places] = agree(findings[0], findings[1])
	return r.steady[places], nil
}
