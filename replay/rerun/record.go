//go:build linux && amd64

package rerun

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/recorder"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
	"github.com/reprise-faas/reprise/replay/rerun/internal/stage"
	"github.com/reprise-faas/reprise/replay/rerun/internal/verdict"
)

// A recordingRunner starts the code of each sandbox under a recorder of its own.
type recordingRunner struct {
	runner
	into     Destination
	recorder *recorder.Sandbox
	calls    []Recorded
	during   [][2]time.Time // of each of those
}

func record(ctx context.Context, prepared io.Reader, o Options, into Destination) (_ []Recorded, err error) {
	r := &recordingRunner{runner: runner{Options: o, ctx: ctx}, into: into}
	if r.code, err = newCode(o); err != nil {
		return nil, err
	}
	defer r.code.close()
	if err := errors.Join(r.runAll(gob.NewDecoder(prepared)), r.finish()); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return r.calls, r.identify()
}

func (r *recordingRunner) runAll(stream *gob.Decoder) error {
	var plan script.Plan
	err := stream.Decode(&plan)
	for err == nil && len(r.calls) < plan.Calls {
		r.Progress(len(r.calls), plan.Calls)
		c := new(script.Case)
		if err = stream.Decode(c); err == nil {
			err = r.runOne(c)
		}
	}
	return err
}

func (r *recordingRunner) runOne(c *script.Case) (err error) {
	if c.Process != nil {
		r.process, c.Process, err = c.Process, nil, r.finish()
	}
	call, during := Recorded{Of: c.Call.ID, Problem: c.Problem}, [2]time.Time{}
	if err == nil && c.Problem == "" && r.process != nil {
		during, call.Problem, err = r.play(c)
	}
	if !c.Earlier {
		r.calls, r.during = append(r.calls, call), append(r.during, during)
	}
	return err
}

func (r *recordingRunner) play(c *script.Case) (during [2]time.Time, problem string, err error) {
	if r.allowWrites(slices.Concat(r.process.Startup.Writes, c.Writes)); r.stage == nil {
		if err := errors.Join(r.finish(), r.begin(c)); err != nil {
			return during, "", err
		}
	}
	during[0] = time.Now()
	take, finding, err := r.attemptOn(r.stage, c, 0)
	switch during[1] = time.Now(); {
	case err != nil:
	case finding.Verdict == verdict.Unanswered:
		problem = "it asked for something that the recording lacks"
	case take.Response == nil:
		problem = take.Detail
	case take.Response.Status != c.Call.Status:
		problem = fmt.Sprintf("its status was %d, and is now %d", c.Call.Status, take.Response.Status)
	}
	return during, r.masker().Text(problem), err
}

func (r *recordingRunner) begin(c *script.Case) error {
	setting, err := r.code.setting(r.ctx, r.process, c.Call.Stream != 0)
	if err != nil {
		return err
	}
	scratch, err := r.code.scratchDir()
	if err == nil {
		scratch, err = filepath.EvalSymlinks(scratch)
	}
	if err != nil {
		return err
	}
	setting.Writable, setting.Recorder = r.writable, filepath.Join(scratch, "recorder")
	r.recorder, err = recorder.OpenSandbox(recorder.SandboxOptions{
		Dir: setting.Recorder, Name: r.into.Function, Command: setting.Command, Store: r.into.Store, PerCall: c.Call.Stream != 0,
		HelperEnviron: append(without(os.Environ(), foreign), "REPRISE_WATCH_ANOMALIES=false"), Remark: r.Remark,
	})
	if err == nil {
		setting.Command = slices.Insert(slices.Clone(setting.Command), 0, recorder.Launcher)
		r.stage, err = stage.Open(r.ctx, setting)
	}
	return err
}

// finish ends the code, and then its recording.
func (r *recordingRunner) finish() (err error) {
	if r.closeStage(); r.recorder != nil {
		err, r.recorder = r.recorder.Close(), nil
	}
	return err
}

// identify finds each call by its time, as they were made one after another.
func (r *recordingRunner) identify() error {
	s, err := store.Open(r.into.Store)
	if err != nil {
		return err
	}
	defer s.Close()
	for inv, err := range s.List(r.ctx, store.Filter{Function: r.into.Function}) {
		if err != nil {
			return err
		}
		// The list has the newest first, so a call that the code has made to itself gives way.
		for i, during := range r.during {
			if inv.Started.After(during[0]) && inv.Started.Before(during[1]) {
				r.calls[i].ID = inv.ID
			}
		}
	}
	return nil
}
