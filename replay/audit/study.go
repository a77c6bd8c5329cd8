package audit

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/audit/internal/conduct"
)

const (
	// neighbours is how many calls before a period are read too, and on each side of a single call.
	neighbours = 10_000
	// lead is how many events before those are read, to know the descriptors that were open.
	lead = 1_000_000
	// margin is how long after its call a thread's work is still looked for, and its tally.
	margin = 2 * time.Second

	// These keep an audit within some 3 GB.
	maxCalls = 1_000_000
	maxActs  = 10_000_000

	endless = time.Duration(math.MaxInt64 / 2)
)

// functionsOf returns the one that is named, or else all that were recorded in the period.
func (in *inquiry) functionsOf(name string) (names []string, _ error) {
	filter := store.Filter{Function: name, Since: in.Since, Until: in.Until, Explain: true}
	recordings, err := in.store.Recordings(in.ctx, filter)
	for _, r := range recordings {
		names = append(names, r.Function)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// reach returns the time of the furthest of the neighbours on one side of a time, or zero if there is none beyond them.
func (in *inquiry) reach(function string, from time.Time, forwards bool) (edge time.Time, _ error) {
	filter := store.Filter{Function: function, Until: from, Limit: neighbours + 1}
	if forwards {
		filter.Since, filter.Around, filter.Until = from, from, time.Time{}
	}
	count := 0
	for call, err := range in.store.List(in.ctx, filter) {
		if err != nil {
			return edge, err
		} else if count++; count == 1 || !forwards { // the newest comes first
			edge = call.Started
		}
	}
	if count <= neighbours {
		return time.Time{}, nil
	}
	return edge, nil
}

func (in *inquiry) studyAround(call *recording.Invocation) error {
	since := call.Started
	if !in.Since.IsZero() && in.Since.Before(since) {
		since = in.Since
	}
	until, err := in.reach(call.Function, call.Started, true)
	if err != nil {
		return err
	} else if !until.IsZero() && in.Until.After(until) {
		until = in.Until
	}
	return in.study(call.Function, since, until)
}

// study reads what a function did in a period, and in the calls before it. A zero time is no bound.
func (in *inquiry) study(name string, since, until time.Time) (err error) {
	f := in.newFunction(name)
	if !since.IsZero() {
		if f.since, err = in.reach(name, since, false); err != nil {
			return err
		}
	}
	calls, err := in.list(name, f.since, until)
	if err != nil {
		return err
	}
	// The calls that overlap the last ones are needed in order to tell them apart.
	if f.until = until; !until.IsZero() {
		for _, call := range calls {
			if end := call.Started.Add(call.Duration + margin); end.After(f.until) {
				f.until = end
			}
		}
		later, err := in.list(name, until.Add(1), f.until.Add(1))
		if calls = append(calls, later...); err != nil {
			return err
		}
	}
	dossiers, err := in.store.Dossiers(in.ctx, store.Filter{Function: name, Since: f.since, Until: f.until})
	if err != nil {
		return err
	}
	byRecording := sortOut(calls, dossiers)
	for i, d := range dossiers {
		if d.Origin != uuid.Nil && len(byRecording[d.ID]) == 0 {
			continue
		}
		in.progress("reading recording %d of %d of %s", i+1, len(dossiers), name)
		source, err := in.sourceOf(f, d, byRecording[d.ID])
		if err != nil {
			in.doubts[fmt.Sprintf("recording %s cannot be read: %v", d.ID, err)]++
			continue
		}
		err = in.read(f, source, func() (*recording.Recording, func(), error) {
			r, err := d.Open(in.ctx)
			return r, func() { _ = r.Close() }, err
		})
		if err != nil {
			return err
		}
	}
	return in.noteGaps(name, since, until)
}

// list returns the oldest first, and without what they printed.
func (in *inquiry) list(function string, since, until time.Time) (calls []*recording.Invocation, _ error) {
	for call, err := range in.store.List(in.ctx, store.Filter{Function: function, Since: since, Until: until, Timelines: true}) {
		if in.calls++; err != nil {
			return nil, err
		} else if in.calls > maxCalls {
			return nil, conduct.ErrTooMuch
		}
		call.Timeline = slices.Clone(slices.DeleteFunc(call.Timeline, func(m recording.Moment) bool {
			return m.Kind == recording.MomentStdout || m.Kind == recording.MomentStderr
		}))
		calls = append(calls, call)
	}
	slices.SortStableFunc(calls, func(a, b *recording.Invocation) int { return a.Started.Compare(b.Started) })
	return calls, nil
}

// sortOut gives a pinned call back to the recording that it was copied from, which has the testimony, while that lasts.
func sortOut(calls []*recording.Invocation, dossiers []*store.Dossier) map[uuid.UUID][]*recording.Invocation {
	byID, byRecording := map[uuid.UUID]*store.Dossier{}, map[uuid.UUID][]*recording.Invocation{}
	for _, d := range dossiers {
		byID[d.ID] = d
	}
	for _, call := range calls {
		if d := byID[call.Recording]; d != nil && byID[d.Origin] != nil {
			runs, _ := byID[d.Origin].Runs(0, 0) // or the copy will do
			if slices.ContainsFunc(runs, func(r store.Run) bool {
				return r.Log == call.Log && r.First <= call.Request.First && call.LastEvent <= r.Last
			}) {
				call.Recording = d.Origin
			}
		}
		byRecording[call.Recording] = append(byRecording[call.Recording], call)
	}
	return byRecording
}

func (in *inquiry) sourceOf(f *function, d *store.Dossier, calls []*recording.Invocation) (s *conduct.Source, err error) {
	s = &conduct.Source{ID: d.ID, Function: d.Function, Live: d.Ended.IsZero(), Calls: calls, Until: endless}
	if d.Manifest == nil {
		return nil, fmt.Errorf("its manifest is %w; run `reprise verify`", recording.ErrCorrupt)
	}
	s.Manifest = *d.Manifest
	if since := f.since; d.Origin != uuid.Nil || !since.IsZero() {
		if d.Origin != uuid.Nil {
			since = calls[0].Started
		}
		s.From = max(since.Sub(d.Started), 0)
	}
	if !f.until.IsZero() {
		s.Until = f.until.Sub(d.Started)
	}
	if s.Testimonies, err = d.Testimonies(in.ctx, s.From, s.Until+margin); err != nil {
		in.doubts[fmt.Sprintf("the testimony in recording %s cannot be read: %v", d.ID, err)]++
	}
	s.Runs, err = d.Runs(s.From, lead)
	return s, err
}

func (in *inquiry) noteGaps(function string, since, until time.Time) error {
	gaps, err := in.store.Interruptions(in.ctx, store.Filter{Function: function, Since: since, Until: cmp.Or(in.Until, until)})
	for _, gap := range gaps {
		in.doubts["a recording has a gap, whose calls are not listed: "+gap.Reason]++
	}
	return err
}
