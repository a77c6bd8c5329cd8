package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/internal/when"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/verify"
)

// sampleFlags are those of `verify --replay`.
type sampleFlags struct {
	where  *targetFlags
	wanted bool
	size   int
	query  operation.SampleQuery
}

func addSampleFlags(where *targetFlags) *sampleFlags {
	f, flags := &sampleFlags{where: where}, where.cmd.Flags()
	flags.BoolVar(&f.wanted, "replay", false, "also replay a sample of the calls, and give the share that is exact")
	flags.IntVar(&f.size, "sample", operation.UsualSample, "replay this `many` calls; 0 for all")
	flags.StringVar(&f.query.Function, "function", "", "draw the sample from the function with this `name`")
	flags.Func("since", "draw the sample from this `time` on", func(text string) (err error) {
		f.query.Since, err = when.Time(text, time.Now())
		return err
	})
	return f
}

func (f *sampleFlags) checkArguments(cmd *cobra.Command, refs []string) error {
	if !f.wanted && (len(refs) > 0 || slices.ContainsFunc([]string{"sample", "function", "since"}, cmd.Flags().Changed)) {
		return usageError(cmd, errors.New("REFs, --sample, --function and --since go with --replay"))
	}
	return nil
}

// A sampleReport counts each verdict.
type sampleReport struct {
	Exact     int `json:"exact"`
	Suspect   int `json:"suspect"`
	Unsteady  int `json:"unsteady"`
	Unchecked int `json:"unchecked"`
	// ExactShare is of those that were checked, if any was.
	ExactShare *float64             `json:"exactShare"`
	Findings   []*operation.Checked `json:"findings"` // all that are not exact
}

func (r *sampleReport) checked() int { return r.Exact + r.Suspect + r.Unsteady }

func (r *sampleReport) add(c *operation.Checked) {
	counts := map[verify.Verdict]*int{verify.Exact: &r.Exact, verify.Suspect: &r.Suspect, verify.Unsteady: &r.Unsteady}
	if count, known := counts[c.Verdict]; known {
		*count++
		r.ExactShare = new(float64(r.Exact) / float64(r.checked()))
	} else {
		r.Unchecked++
	}
	if c.Verdict != verify.Exact {
		r.Findings = append(r.Findings, c)
	}
}

func (f *sampleFlags) verify(refs []string, asJSON bool) error {
	report := struct {
		*store.Verification
		Replays sampleReport `json:"replays"`
	}{Replays: sampleReport{Findings: []*operation.Checked{}}}
	replays := &report.Replays
	f.query.Place, f.query.Refs, f.where.onPath = f.where.place(), refs, slices.ContainsFunc(refs, operation.IsPath)
	if f.where.cmd.Flags().Changed("sample") {
		f.query.Sample = &f.size
	}
	err := run(f.where, operation.VerifyReplays, f.query, func(c *operation.Checked) error {
		if replays.add(c); !asJSON {
			fmt.Print(describeChecked(c))
		}
		return nil
	})
	if len(refs) == 0 && operation.CodeOf(err) != operation.Invalid { // damage may be why the replays failed
		err = cmp.Or(run(f.where, operation.Verify, f.query.Place, keep(&report.Verification)), err)
	}
	if report.Verification != nil && !asJSON {
		printVerification(report.Verification)
	}
	if err == nil {
		err = printer(asJSON, func(any) string { return replays.describe() })(report)
	}
	switch {
	case err != nil:
		return err
	case replays.Exact < replays.checked(), report.Verification != nil && !report.Whole:
		return operation.ExitStatus(1)
	case replays.checked() == 0 && replays.Unchecked > 0:
		return errors.New("none of them could be replayed")
	}
	return nil
}

func (r *sampleReport) describe() string {
	text := "no call was replayed"
	if r.ExactShare != nil {
		// Rounding up would make one divergence among thousands look like none.
		text = fmt.Sprintf("exact: %d of %s (%g%%)", r.Exact, counted(r.checked(), "replay"), float64(1000*r.Exact/r.checked())/10)
	}
	if r.Unchecked > 0 {
		text += fmt.Sprintf("; %d could not be checked", r.Unchecked)
	}
	return text + "\n"
}

func describeChecked(c *operation.Checked) string {
	var lines []string
	switch place := fmt.Sprintf("event %d:%d", c.Log, c.Event); c.Verdict {
	case verify.Exact:
		return ""
	case verify.Suspect:
		core := "an unknown core"
		if c.Core != nil {
			core = fmt.Sprint("core ", *c.Core)
		}
		lines = []string{
			"SUSPECT: it diverges at " + place + ", in the same way on each replay",
			fmt.Sprintf("recorded on %s of host %s: a fault of the recorder, or of that hardware", core, cmp.Or(c.Host, "(unknown)")),
		}
	case verify.Unsteady:
		lines = []string{
			"UNSTEADY: it diverged at " + place + ", and its replays disagree",
			"the program reads something that is not recorded, or this machine is at fault",
		}
	default:
		lines = strings.Split("not checked: "+c.Problem, "\n")
	}
	if lines[0] = strings.TrimSpace(c.Ref+" "+c.Function) + ": " + lines[0]; c.Event != 0 {
		lines = append(lines, "`reprise replay "+c.Ref+"` says how")
	}
	for i, line := range lines {
		lines[i] = printable.Code(line)
	}
	return strings.Join(lines, "\n  ") + "\n"
}
