package operation

import (
	"cmp"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/internal/platform"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/verify"
)

const (
	// UsualSample is how many calls are replayed, unless a query says.
	UsualSample = 20
	// maxDrawnFrom is how many of the newest calls a sample is drawn from.
	maxDrawnFrom = 100_000
)

// VerifyReplays is `reprise verify --replay`.
var VerifyReplays = &Operation[SampleQuery, *Checked]{Route{
	Name: "verifyReplays", Method: http.MethodPost, Path: "/verify/replays", Role: access.Operate, Load: Heavy, Shape: Lines,
	Summary: "Replay a random sample of calls, and say of each whether it is exact.",
}, verifyReplays}

// A SampleQuery says what to replay.
type SampleQuery struct {
	Place
	Refs       []string  `query:"ref" doc:"These calls or recordings, in place of a sample."`
	Sample     *int      `query:"sample" doc:"How many in each namespace: 20 by default, and all for 0."`
	Function   string    `query:"function" doc:"Only those of this function."`
	Since      time.Time `query:"since" doc:"Only those from this time on."`
	Everywhere bool      `query:"allNamespaces" doc:"In every namespace that the token has."`
	NoCache    bool      `query:"noCache" doc:"Neither use nor leave cached keyframes."`
}

func (q SampleQuery) check() error {
	if q.Sample != nil && *q.Sample < 0 {
		return errors.New("--sample is a number of calls, or 0 for all")
	} else if len(q.Refs) > 0 && (q.Sample != nil || q.Function != "" || !q.Since.IsZero() || q.Everywhere) {
		return errors.New("either name the calls to replay, or say how to draw a sample")
	} else if slices.Contains(q.Refs, "") {
		return Named{}.check()
	}
	return q.Place.check()
}

// A Checked is a call, or a whole recording, that has been replayed.
type Checked struct {
	Ref       string    `json:"ref"` // its id, or else its path
	Namespace string    `json:"namespace,omitempty"`
	Function  string    `json:"function,omitempty"`
	Recording uuid.UUID `json:"recording,omitzero"`
	Started   time.Time `json:"started"`
	verify.Finding
}

func verifyReplays(s *session, q SampleQuery, yield func(*Checked) error) error {
	if !platform.Supported {
		return platform.Unsupported("replay")
	} else if len(q.Refs) > 0 {
		return yieldAll(q.Refs, nil, func(ref string) error {
			c := &Checked{Ref: ref}
			return yieldAll([]*Checked{c}, s.check(q, c), yield)
		})
	}
	places := []string{q.Namespace}
	if q.Everywhere {
		places = s.namespaces(s.role)
	}
	var failures []error // one namespace's should not hide the others
	for _, q.Namespace = range places {
		sample, err := s.draw(q)
		if !q.Everywhere || CodeOf(err) != NotFound {
			failures = append(failures, err)
		}
		for _, c := range sample {
			if err := s.check(q, c); err != nil { // it may have expired since
				c.Finding = verify.Finding{Verdict: verify.Unchecked, Problem: err.Error()}
			}
			if err := cmp.Or(s.ctx.Err(), yield(c)); err != nil {
				return err
			}
		}
	}
	return errors.Join(failures...)
}

// draw returns a sample of the calls that have ended, and of the commands that have and served none. It is in
// the order of time, in which each replay finds the keyframes of the one before.
func (s *session) draw(q SampleQuery) (all []*Checked, err error) {
	open, err := s.enter(q.Place)
	if err != nil {
		return nil, err
	}
	filter := store.Filter{Function: q.Function, Since: q.Since, Limit: maxDrawnFrom}
	for call, err := range open.List(s.ctx, filter) {
		if err != nil {
			return nil, err
		} else if call.Missing == "" && call.Outcome != recording.OutcomeRunning {
			all = append(all, &Checked{Ref: call.ID.String(), Function: call.Function, Recording: call.Recording, Started: call.Started})
		}
	}
	recordings, err := open.Recordings(s.ctx, filter)
	if err != nil {
		return nil, err
	}
	for _, r := range recordings {
		if r.Calls == 0 && !r.Ended.IsZero() && !r.Died && !r.Started.Before(q.Since) && r.Manifest != nil && !r.Manifest.Container {
			all = append(all, &Checked{Ref: r.ID.String(), Function: r.Function, Recording: r.ID, Started: r.Started})
		}
	}
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	all = all[:min(len(all), cmp.Or(*cmp.Or(q.Sample, new(UsualSample)), len(all)))]
	slices.SortFunc(all, func(a, b *Checked) int { return a.Started.Compare(b.Started) })
	return all, nil
}

// check fills in what its Ref turns out to be.
func (s *session) check(q SampleQuery, c *Checked) error {
	ref, release, err := s.openBriefly(Replayed{Named: Named{q.Place, c.Ref}})
	defer release()
	if c.Namespace = ref.namespace; err != nil {
		return err
	}
	manifest := &ref.Recording.Manifest
	c.Function, c.Started = manifest.Name, manifest.Started
	if inv := ref.Invocation; inv != nil {
		c.Function, c.Recording, c.Started = inv.Function, inv.Recording, inv.Started
	}
	if ref.options.Remark = nil; q.NoCache { // a remark may quote the guest, which the role does not allow
		ref.options.Cache = nil
	}
	c.Finding = verify.Check(ref.Recording, ref.Invocation, ref.options)
	c.Problem = mask.New(manifest.Secrets...).Text(c.Problem)
	return nil
}

// openBriefly is open for one of many. The reference is never nil, and release closes it.
func (s *session) openBriefly(q Replayed) (ref *reference, release func(), err error) {
	brief := *s
	brief.opened = nil
	ref, err = brief.open(q)
	brief.opened = slices.DeleteFunc(brief.opened, func(c io.Closer) bool {
		_, shared := c.(*store.Store)
		if shared {
			s.opened = append(s.opened, c)
		}
		return shared
	})
	return cmp.Or(ref, &reference{}), brief.close, err
}
