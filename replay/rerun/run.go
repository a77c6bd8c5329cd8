//go:build linux && amd64

package rerun

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
	"github.com/reprise-faas/reprise/replay/rerun/internal/stage"
	"github.com/reprise-faas/reprise/replay/rerun/internal/verdict"
)

// maxChoices bounds the reruns of a call whose exchanges cannot be told from those of calls that overlap.
const maxChoices = 8

func runHelper() (bool, error) { return stage.RunHelper() }

// A runner has one sandbox at a time, for the calls of one recorded process.
type runner struct {
	Options
	ctx    context.Context
	code   *code
	ignore []*regexp.Regexp

	process *script.Process
	stage   *stage.Stage
	earlier int  // calls that it has run
	lost    int  // and that it could not
	changed bool // one that was not asked for went otherwise than recorded

	writable []string
	steady   map[string]bool // whether some differences are the same in any new process, by their places
}

func run(ctx context.Context, prepared io.Reader, o Options, yield func(*Result) error) (err error) {
	if o.Remark == nil {
		o.Remark = func(string) {}
	}
	if o.Progress == nil {
		o.Progress = func(int, int) {}
	}
	r := &runner{Options: o, ctx: ctx, steady: map[string]bool{}}
	for _, pattern := range o.Ignore {
		r.ignore = append(r.ignore, verdict.Ignoring(pattern))
	}
	if r.code, err = newCode(o); err != nil {
		return err
	}
	defer r.code.close()
	defer r.closeStage()

	stream := gob.NewDecoder(prepared)
	var plan script.Plan
	if err := stream.Decode(&plan); err != nil {
		return err
	}
	for done := 0; done < plan.Calls; {
		o.Progress(done, plan.Calls)
		c := new(script.Case)
		if err := stream.Decode(c); err == io.EOF {
			return errors.New("the calls ended before they were all prepared")
		} else if err != nil {
			return err
		}
		result, err := r.rerun(c)
		if err == nil && !c.Earlier {
			done, err = done+1, yield(result)
		}
		if err != nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
	o.Progress(plan.Calls, plan.Calls)
	return nil
}

func (r *runner) closeStage() {
	if r.stage != nil {
		r.stage.Close()
		r.stage = nil
	}
}

func (r *runner) rerun(c *script.Case) (*Result, error) {
	if c.Process != nil {
		r.closeStage()
		r.process, c.Process, r.earlier, r.lost, r.changed = c.Process, nil, 0, 0, false
	}
	if c.Problem != "" || r.process == nil {
		r.lost++
		finding := verdict.Finding{Verdict: Unanswered, Unanswered: []string{"the call cannot be replayed: " + c.Problem}}
		return r.report(c, new(script.Take), finding, false), nil
	}
	r.allowWrites(slices.Concat(r.process.Startup.Writes, c.Writes))
	take, finding, err := r.attempt(c, 0)
	if r.earlier++; err != nil || c.Earlier {
		r.changed = r.changed || finding.Verdict != Same && finding.Verdict != StillFailing
		return nil, err
	}
	// Either may be the one that the call got, so any that gives the recorded result was.
	for choice := 1; choice < min(take.Contested, maxChoices) && (finding.Verdict == Changed || finding.Verdict == Unanswered); choice++ {
		if other, found, err := r.attempt(c, choice); err != nil {
			return nil, err
		} else if found.Verdict == Same {
			take, finding = other, found
		}
	}
	state := false
	switch missed := c.Skipped + r.lost; {
	case finding.Verdict == Same:
	case missed > 0 || take.Restarted:
		take, finding, state, err = r.probe(c, take, finding, missed)
	case r.changed && finding.Verdict != StillFailing && finding.Verdict != Fixed:
		finding.Notes = append(finding.Notes, "an earlier call of its process, which was run first for the in-process state that it leaves, also went otherwise")
	}
	return r.report(c, take, finding, state), err
}

// open returns a new sandbox for the current process.
func (r *runner) open(c *script.Case) (*stage.Stage, error) {
	setting, err := r.code.setting(r.ctx, r.process, c.Call.Stream != 0)
	if err != nil {
		return nil, err
	}
	setting.Writable = r.writable
	return stage.Open(r.ctx, setting)
}

// allowWrites makes sure that the sandbox can write where the recorded code did, if need be by starting another.
func (r *runner) allowWrites(files []script.File) {
	for _, f := range files {
		if folder := path.Dir(f.Path); path.IsAbs(folder) && !slices.Contains(r.writable, folder) && stage.IsForeign(folder) {
			r.writable, r.lost, r.earlier = append(r.writable, folder), r.lost+r.earlier, 0
			r.closeStage()
		}
	}
}

func (r *runner) attempt(c *script.Case, choice int) (_ *script.Take, _ verdict.Finding, err error) {
	if r.stage == nil {
		if r.stage, err = r.open(c); err != nil {
			return nil, verdict.Finding{}, err
		}
	}
	return r.attemptOn(r.stage, c, choice)
}

func (r *runner) attemptOn(s *stage.Stage, c *script.Case, choice int) (*script.Take, verdict.Finding, error) {
	const grace, slowdown = 10 * time.Second, 10
	timeout := grace + slowdown*c.Call.Duration
	if c.Call.Outcome == recording.OutcomeTimeout && c.Response == nil { // to take as long again is to fail again
		timeout = c.Call.Duration + time.Second
	}
	take, err := s.Run(script.Order{Case: c, Timeout: cmp.Or(r.Timeout, timeout), Choice: choice})
	if err != nil {
		return nil, verdict.Finding{}, errors.New(r.masker().Text(err.Error()))
	}
	return take, verdict.Of(c, take, r.ignore), nil
}
