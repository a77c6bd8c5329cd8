//go:build linux && amd64

package rerun

import (
	"strings"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
	"github.com/reprise-faas/reprise/replay/rerun/internal/verdict"
)

// The limits of a Result: entries in a list, and bytes of a value and of a line.
const maxEntries, maxValue, maxLine = 50, 240, 1000

func (r *runner) masker() *mask.Masker {
	switch {
	case r.Reveal:
		return nil
	case r.process == nil:
		return mask.New()
	}
	return mask.New(append(mask.Secrets(r.Env), r.process.Manifest.Secrets...)...)
}

func (r *runner) report(c *script.Case, take *script.Take, f verdict.Finding, state bool) *Result {
	m, call := r.masker(), &c.Call
	m.Learn(string(c.Request[:min(len(c.Request), 64<<10)]))
	line := func(text string) string {
		if text = m.Target(m.Text(text)); len(text) > maxLine {
			return strings.ToValidUTF8(text[:maxLine], "") + "..."
		}
		return text
	}
	lines := func(texts []string) (masked []string) {
		for _, text := range texts[:min(len(texts), maxEntries)] {
			masked = append(masked, line(text))
		}
		return masked
	}
	result := &Result{
		ID: call.ID, CallID: call.CallID, Function: call.Function, Method: call.Method, Path: m.Target(call.Target), Verdict: f.Verdict,
		Recorded: Ending{call.Status, call.Outcome, call.Detail, call.Duration}, Rerun: Ending{0, take.Outcome, take.Detail, take.Duration},
		Unanswered: lines(f.Unanswered), Writes: lines(f.Writes), State: state, Notes: lines(f.Notes), Omitted: max(len(f.Differences)-maxEntries, 0),
	}
	if take.Response != nil {
		result.Rerun.Status = take.Response.Status
	}
	if take.Outcome.Failed() {
		result.Output = m.Text(string(take.Output))
	}
	for _, d := range f.Differences[:min(len(f.Differences), maxEntries)] {
		d.In, d.Before, d.After = line(d.In), maskValue(m, d.Path, d.Before), maskValue(m, d.Path, d.After)
		d.Difference = d.Abridged(maxValue)
		result.Differences = append(result.Differences, d)
	}
	return result
}

// maskValue also hides one whose member or header has a secret's name.
func maskValue(m *mask.Masker, path, value string) string {
	name := strings.Trim(path[strings.LastIndexAny(path, ". [")+1:], `"]`)
	if probe := name + "=value"; value != "" && m.Text(probe) != probe {
		return mask.Mark
	}
	return m.Text(value)
}
