// Package audit tells what calls touched, which of them are suspect, and whether the evidence can be trusted.
//
// It reads a function's logs for a period, with some thousands of calls around that to learn what is usual,
// and holds them against the kernel's testimony. It replays what was sent, in order to find secrets in it, and
// the calls that it names, for their stacks. Nothing is prepared when a function is recorded, so a new rule
// runs over old recordings. docs/audit.md is the manual.
//
// All text in a Report is masked and printable, so each of its forms is safe on a terminal.
package audit

import (
	"context"
	"math"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/audit/internal/conduct"
	"github.com/reprise-faas/reprise/replay/audit/internal/rules"
)

// A Rule is built in, or is a user's and has an expression in CEL.
type Rule = rules.Rule

// ParseRules reads a file of a user's rules, and checks them.
func ParseRules(text []byte) ([]Rule, error) { return rules.Parse(text) }

// CheckRules does so for rules that come from elsewhere, or from several files.
func CheckRules(own []Rule) error {
	_, err := rules.Compile(own)
	return err
}

// Options adjust an audit. The zero value runs the built-in rules, with replays.
type Options struct {
	// Since and Until bound the calls that Period reports on. Around one call, they widen what is searched.
	Since, Until time.Time
	Rules        []Rule
	NoReplay     bool // runs no recorded code, and so finds no secret that was sent, and no stack
	Reveal       bool // masks nothing

	// Replay, if set, returns the options for replays of a recording, and what to call after them.
	Replay func(id uuid.UUID, r *recording.Recording) (o replay.Options, done func())
	// Remark, if set, is told how far a long audit has come.
	Remark func(text string)
}

// Period audits the calls of a function, or if that is "" of all. The Report has only those with findings.
func Period(ctx context.Context, s *store.Store, function string, o Options) (*Report, error) {
	in, err := newInquiry(ctx, s, o)
	if err != nil {
		return nil, err
	}
	functions, err := in.functionsOf(function)
	for i := 0; i < len(functions) && err == nil; i++ {
		err = in.study(functions[i], o.Since, o.Until)
	}
	if err != nil {
		return nil, err
	}
	in.wanted = func(e *conduct.Episode) bool { return overlaps(e, o.Since, o.Until) }
	return in.conclude(&Report{Function: function, Since: o.Since, Until: o.Until})
}

// overlaps goes by the start of a call, as `reprise ls` does.
func overlaps(e *conduct.Episode, since, until time.Time) bool {
	last := e.Started
	if e.Call == nil && len(e.Acts) > 0 {
		last = e.Acts[len(e.Acts)-1].Time()
	}
	return !last.Before(since) && (until.IsZero() || !e.Started.After(until))
}

// Call audits one call of a store: all that it did, the calls that have affected it, and those that it has.
func Call(ctx context.Context, s *store.Store, call *recording.Invocation, o Options) (*Report, error) {
	in, err := newInquiry(ctx, s, o)
	if err != nil {
		return nil, err
	}
	in.wanted = func(e *conduct.Episode) bool { return e.Call != nil && e.Call.ID == call.ID }
	in.detailed = in.wanted
	if err := in.studyAround(call); err != nil {
		return nil, err
	} else if err := in.trace(); err != nil {
		return nil, err
	}
	return in.conclude(&Report{Function: call.Function, Subject: call.ID})
}

// Stored audits one recording of a store. It tells all that was done outside any call, and the calls with findings.
func Stored(ctx context.Context, s *store.Store, info *store.RecordingInfo, o Options) (*Report, error) {
	in, err := newInquiry(ctx, s, o)
	if err != nil {
		return nil, err
	}
	in.wanted = func(e *conduct.Episode) bool { return e.Source.ID == info.ID }
	in.detailed = func(e *conduct.Episode) bool { return in.wanted(e) && e.StartUp }
	if err := in.study(info.Function, info.Started, info.Ended); err != nil {
		return nil, err
	}
	return in.conclude(&Report{Function: info.Function})
}

// Loose audits a recording that lies in no store, or one call of it. That has no witness, and no other calls.
func Loose(ctx context.Context, r *recording.Recording, call *recording.Invocation, o Options) (*Report, error) {
	in, err := newInquiry(ctx, nil, o)
	if err != nil {
		return nil, err
	}
	logs, err := r.Logs()
	if err != nil {
		return nil, err
	}
	source := &conduct.Source{Function: r.Manifest.Name, Manifest: r.Manifest, Until: math.MaxInt64 / 2}
	for _, log := range logs {
		source.Runs = append(source.Runs, store.Run{Log: log, First: max(r.Manifest.Excerpt.FirstEvents[log], 1), Last: math.MaxUint64})
	}
	report := &Report{Function: source.Function}
	if call != nil {
		source.Calls, source.From, report.Subject = []*recording.Invocation{call}, max(call.Started.Sub(r.Manifest.Started), 1), call.ID
	}
	in.wanted = func(e *conduct.Episode) bool { return call == nil || e.Call != nil }
	in.detailed = in.wanted
	f := in.newFunction(source.Function)
	if err := in.read(f, source, func() (*recording.Recording, func(), error) { return r, func() {}, nil }); err != nil {
		return nil, err
	}
	return in.conclude(report)
}
