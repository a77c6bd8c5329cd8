package operation

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/compare"
)

// maxNeighbours is how many calls around another are looked through.
const maxNeighbours = 1000

// Diff is `reprise diff`.
var Diff = &Operation[DiffQuery, *compare.Comparison]{Route{
	Name: "diffInvocations", Method: http.MethodGet, Path: "/invocations/{ref}/diff", Role: access.Reveal, Load: Heavy,
	Summary: "Say how two calls differ: in their messages, objects, outbound calls, lines of code and time.",
}, diff}

// A DiffQuery names two calls.
type DiffQuery struct {
	Replayed
	Other  string `query:"other" doc:"The second call. By default the nearest to the same path that failed if the first did not, or the reverse."`
	Reveal bool   `query:"reveal" doc:"Do not mask secrets."`
}

func (ref *reference) call() compare.Call {
	return compare.Call{Recording: ref.Recording, Invocation: ref.Invocation, Options: ref.options}
}

func (s *session) openCall(q Replayed) (*reference, error) {
	ref, err := s.open(q)
	if err == nil && ref.Invocation == nil {
		err = wholeRecording(q.Ref)
	}
	return ref, err
}

func diff(s *session, q DiffQuery, yield func(*compare.Comparison) error) error {
	a, err := s.openCall(q.Replayed)
	if err != nil {
		return err
	} else if q.Ref = q.Other; q.Ref == "" {
		if q.Ref, err = s.opposite(a); err != nil {
			return err
		}
	}
	b, err := s.openCall(q.Replayed)
	if err != nil {
		return err
	}
	for label, ref := range map[string]*reference{"A: ": a, "B: ": b} {
		ref.options.Remark = func(text string) { s.Remark(label + text) }
	}
	masker := newMasker(q.Reveal, slices.Concat(a.Recording.Manifest.Secrets, b.Recording.Manifest.Secrets)...)
	return yield(compare.Calls(a.call(), b.call(), masker))
}

// opposite returns the id of the nearest call that is like one, and went the other way.
func (s *session) opposite(ref *reference) (string, error) {
	if ref.store == nil {
		return "", Errorf(Invalid, "a file has no neighbours: name a second call to compare it with")
	}
	own := ref.Invocation
	path := func(call *recording.Invocation) string { path, _, _ := strings.Cut(call.Target, "?"); return path }
	var nearest *recording.Invocation
	filter := store.Filter{Function: own.Function, Failed: !own.Outcome.Failed(), Around: own.Started, Limit: maxNeighbours}
	for call, err := range ref.store.List(s.ctx, filter) {
		switch {
		case err != nil:
			return "", err
		case call.Missing != "" || call.Method != own.Method || path(call) != path(own):
		case own.Outcome.Failed() && call.Outcome != recording.OutcomeOK:
		case nearest == nil || call.Started.Sub(own.Started).Abs() < nearest.Started.Sub(own.Started).Abs():
			nearest = call
		}
	}
	if nearest == nil {
		return "", errors.New("no call to the same path went the other way around that time: name a second one, as `reprise ls` lists them")
	}
	return nearest.ID.String(), nil
}
