package operation

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/objects"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/trace"
)

// These bound a function's newest calls, from which some are chosen.
const maxSampled, maxSampledMoments = 10_000, 500_000

// A Sampled is the part of a query that names a function's calls.
type Sampled struct {
	Place
	Function string    `query:"function" doc:"The function's name."`
	Since    time.Time `query:"since" doc:"Only calls from this time on."`
	Until    time.Time `query:"until" doc:"Only calls up to this time."`
	Memory   int64     `query:"memory" doc:"The most bytes that a replay may use. By default the service's limit."`
	Reveal   bool      `query:"reveal" doc:"Do not mask secrets."`
}

func (q Sampled) check() error {
	if q.Function == "" {
		return errors.New("no function is named; `reprise ls` shows those that have calls")
	}
	return Period{Place: q.Place, Since: q.Since, Until: q.Until}.check()
}

// measured opens a REF for the commands that measure a replay.
func (s *session) measured(q Debugged, reveal bool) (trace.Target, error) {
	opened, err := s.target(q)
	if err != nil {
		return trace.Target{}, err
	}
	t := trace.Target{Recording: opened.Recording, Invocation: opened.Invocation, Log: opened.Log, Options: opened.Options, Earlier: trace.Warm}
	t.Masker = newMasker(reveal, t.Recording.Manifest.Secrets...)
	if cache, stored := t.Options.Cache.(storeCache); stored && t.Invocation != nil {
		t.Earlier = s.earlierCalls(cache.store, t.Invocation)
	}
	return t, nil
}

// earlierCalls counts those of a call's replica, up to trace.Warm.
func (s *session) earlierCalls(open *store.Store, inv *recording.Invocation) (count int) {
	for other, err := range open.List(s.ctx, store.Filter{Recording: inv.Recording, Until: inv.Started, Limit: trace.Warm + 1}) {
		if err != nil {
			return trace.Warm
		} else if other.ID != inv.ID {
			count++
		}
	}
	return min(count, trace.Warm)
}

// newest returns a function's calls with the oldest first, and without what they have printed.
func (s *session) newest(open *store.Store, q Sampled) (calls []*recording.Invocation, err error) {
	moments := 0
	for inv, err := range open.List(s.ctx, store.Filter{
		Function: q.Function, Since: q.Since, Until: q.Until, Limit: maxSampled, Timelines: true, Explain: true,
	}) {
		if err != nil {
			return nil, err
		}
		inv.Timeline = slices.Clone(slices.DeleteFunc(inv.Timeline, func(m recording.Moment) bool {
			return m.Kind == recording.MomentStdout || m.Kind == recording.MomentStderr
		}))
		if calls, moments = append(calls, inv), moments+len(inv.Timeline); moments > maxSampledMoments {
			break
		}
	}
	slices.SortFunc(calls, func(a, b *recording.Invocation) int { return a.Started.Compare(b.Started) })
	return calls, nil
}

// ofLastImage leaves out the calls of other versions, whose costs follow other laws.
func (s *session) ofLastImage(open *store.Store, calls []*recording.Invocation) []*recording.Invocation {
	images := map[uuid.UUID]string{}
	for _, inv := range calls {
		if _, known := images[inv.Recording]; !known {
			manifest, _ := open.Manifest(s.ctx, inv.Recording) // whoever opens it will say why not
			images[inv.Recording] = manifest.Image
		}
	}
	all, last := len(calls), images[calls[len(calls)-1].Recording]
	if calls = slices.DeleteFunc(calls, func(inv *recording.Invocation) bool { return images[inv.Recording] != last }); len(calls) < all {
		s.Remark(fmt.Sprintf("%d calls are left out, as they went to another image than the newest did; --until chooses an earlier one", all-len(calls)))
	}
	return calls
}

// source returns the newest calls of a function that have ended and can be replayed.
func (s *session) source(q Sampled) (source trace.Source, err error) {
	options, err := s.replayOptions(q.Memory)
	if err != nil {
		return source, err
	}
	namespace, err := s.namespace(q.Place)
	if err == nil {
		err = s.Opening(Subject{Namespace: namespace, Function: q.Function})
	}
	if err != nil {
		return source, err
	}
	open, err := s.store(namespace, s.role)
	if err != nil {
		return source, err
	}
	source = trace.Source{Function: q.Function, Remark: s.Remark}
	if source.Calls, err = s.newest(open, q); err != nil {
		return source, err
	}
	earlier, next := map[uuid.UUID]int{}, map[uuid.UUID]int{}
	for _, inv := range source.Calls {
		if _, met := next[inv.Recording]; !met {
			next[inv.Recording] = s.earlierCalls(open, inv)
		}
		earlier[inv.ID] = min(next[inv.Recording], trace.Warm)
		next[inv.Recording]++
	}
	source.Calls = slices.DeleteFunc(source.Calls, func(inv *recording.Invocation) bool {
		return inv.Missing != "" || inv.Outcome == recording.OutcomeRunning || inv.Outcome == recording.OutcomeUnknown
	})
	if len(source.Calls) == 0 {
		return source, Errorf(NotFound, "no call of %s has ended and can be replayed; `reprise ls --json` says why", q.Function)
	}
	source.Calls = s.ofLastImage(open, source.Calls)

	opened := map[uuid.UUID]trace.Target{}
	source.Open = func(inv *recording.Invocation) (t trace.Target, err error) {
		if err := s.Opening(subjectOf(namespace, inv)); err != nil {
			return t, err
		}
		t, isOpen := opened[inv.Recording]
		if !isOpen {
			if t.Recording, err = open.Recording(s.ctx, inv.Recording); err != nil {
				return t, err
			}
			resolver := objects.NewResolver(t.Recording, s.Objects)
			s.opened, t.Options = append(s.opened, t.Recording, resolver), options
			t.Options.Objects, t.Options.Cache = resolver, storeCache{open, inv.Recording}
			opened[inv.Recording] = t
		}
		t.Invocation, t.Earlier, t.Masker = inv, earlier[inv.ID], newMasker(q.Reveal, t.Recording.Manifest.Secrets...)
		return t, nil
	}
	return source, nil
}
