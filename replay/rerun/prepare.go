//go:build linux && amd64

package rerun

import (
	"encoding/gob"
	"io"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
	"github.com/reprise-faas/reprise/replay/rerun/internal/transcribe"
)

func prepare(w io.Writer, processes []Process) error {
	var plan script.Plan
	for _, p := range processes {
		for _, c := range p.Calls {
			if !c.Earlier {
				plan.Calls++
			}
		}
	}
	stream := gob.NewEncoder(w)
	emit := func(c *script.Case) error { return stream.Encode(c) }
	err := stream.Encode(plan)
	for i := 0; i < len(processes) && err == nil; i++ {
		r, options, problem := processes[i].Open()
		var cases []*script.Case
		for _, c := range processes[i].Calls {
			cases = append(cases, &script.Case{Call: *c.Invocation, Earlier: c.Earlier, Skipped: c.Skipped, Problem: problemOf(c.Invocation, problem)})
		}
		if problem == nil {
			err = transcribe.Process(r, options, cases, emit)
		}
		for j := 0; problem != nil && j < len(cases) && err == nil; j++ {
			err = emit(cases[j])
		}
	}
	return err
}

func problemOf(call *recording.Invocation, unopened error) string {
	switch {
	case call.Missing != "":
		return call.Missing
	case unopened != nil:
		return unopened.Error()
	case call.Outcome == recording.OutcomeRunning:
		return "it has not ended yet"
	case call.Outcome == recording.OutcomeUnknown:
		return "its end was not recorded"
	case call.Request.First == 0 || call.LastEvent < call.Request.First:
		return "it names no events"
	}
	return ""
}
