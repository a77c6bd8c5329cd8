package operation

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/report"
	"github.com/reprise-faas/reprise/internal/show"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/rerun"
)

// How much of a body is shown.
const (
	AbridgedBody = 2 << 10
	usualBody    = 64 << 10
	FullBody     = 64 << 20
)

// Show is `reprise show` of an invocation.
var Show = &Operation[ShowQuery, *report.Report]{Route{
	Name: "showInvocation", Method: http.MethodGet, Path: "/invocations/{ref}", Role: access.Reveal, Load: Heavy,
	Summary: "Give a call's request, timeline and response. The response comes from a replay.",
}, showInvocation}

// Events is `reprise show --events`, and `reprise show` of a recording.
var Events = &Operation[EventsQuery, show.Line]{Route{
	Name: "listEvents", Method: http.MethodGet, Path: "/invocations/{ref}/events", Role: access.Reveal, Load: Heavy, Shape: Lines,
	Summary: "List the system calls and other events of a call, or of a whole recording.",
}, listEvents}

// An EventsQuery names whose events are wanted.
type EventsQuery struct {
	Named
	Reveal bool `query:"reveal" doc:"Do not mask secrets."`
}

// A ShowQuery names an invocation, and says how much to tell of it.
type ShowQuery struct {
	Replayed
	Reveal   bool `query:"reveal" doc:"Do not mask secrets."`
	NoReplay bool `query:"noReplay" doc:"Run no recorded code, and do without the response."`
	MaxBody  int  `query:"maxBody" doc:"How many bytes of each body to give: 64 KiB by default, and at most 64 MiB."`
}

func (q ShowQuery) check() error {
	if q.MaxBody < 0 || q.MaxBody > FullBody {
		return errors.New("at most 64 MiB of a body can be shown")
	}
	return q.Named.check()
}

func showInvocation(s *session, q ShowQuery, yield func(*report.Report) error) error {
	o := report.Options{MaxBody: q.MaxBody}
	if o.MaxBody == 0 {
		o.MaxBody = usualBody
	}
	ref, err := s.open(q.Replayed)
	switch unopened, _ := errors.AsType[*unopenedError](err); {
	case unopened != nil:
		if !q.Reveal {
			s.Remark("the recording cannot be opened, so secrets are masked only by their names and shapes")
		}
		o.Masker, o.Replay = newMasker(q.Reveal), func(_, _ io.Writer) error { return unopened }
	case err != nil:
		return err
	case ref.Invocation == nil:
		return wholeRecording(q.Ref)
	default:
		o.Masker, o.Replay = newMasker(q.Reveal, ref.Recording.Manifest.Secrets...), func(request, response io.Writer) error {
			if q.NoReplay {
				return errors.New("--no-replay was given")
			}
			options := ref.options
			options.Request, options.Response = request, response
			if _, err := replay.Invocation(ref.Recording, ref.Invocation, options); err != nil {
				return err
			}
			s.addStatements(ref)
			return nil
		}
	}
	r := report.New(ref.Recording, ref.Invocation, o)
	if ref.store != nil {
		r.Tree = s.tree(ref)
	}
	return yield(r)
}

// addStatements puts on a call's timeline what only a replay can tell of its connections.
func (s *session) addStatements(ref *reference) {
	call, o := ref.Invocation, ref.options
	o.Remark = nil // the first replay has made them
	found, err := rerun.Statements(ref.Recording, call, o)
	if err != nil {
		s.Remark("what was said on its connections cannot be told: " + err.Error())
		return
	}
	call.Timeline = append(call.Timeline, found...)
	slices.SortStableFunc(call.Timeline, func(a, b recording.Moment) int { return cmp.Compare(a.At, b.At) })
}

func listEvents(s *session, q EventsQuery, yield func(show.Line) error) error {
	ref, err := s.open(Replayed{Named: q.Named})
	if err != nil {
		return err
	}
	masker := newMasker(q.Reveal, ref.Recording.Manifest.Secrets...)
	lines := show.Lines(ref.Recording, masker)
	if ref.Invocation != nil {
		lines = show.InvocationLines(ref.Recording, ref.Invocation, masker)
	}
	for line, err := range lines {
		if err == nil {
			err = yield(line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
