package operation

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/recording/store"
)

// ListHolds is `reprise hold` with no name.
var ListHolds = &Operation[Place, *store.Hold]{Route{
	Name: "listHolds", Method: http.MethodGet, Path: "/holds", Role: access.Operate, Load: Looks, Shape: Lines,
	Summary: "List the legal holds.",
}, listHolds}

// PlaceHold is `reprise hold NAME`.
var PlaceHold = &Operation[HoldQuery, *store.Hold]{Route{
	Name: "placeHold", Method: http.MethodPost, Path: "/holds", Role: access.Operate, Load: Looks,
	Summary: "Keep whole recordings from gc and erase, until the hold is released.",
}, placeHold}

// ReleaseHold is `reprise hold --release`.
var ReleaseHold = &Operation[HoldName, Released]{Route{
	Name: "releaseHold", Method: http.MethodDelete, Path: "/holds", Role: access.Operate, Load: Looks,
	Summary: "End all legal holds with a name.",
}, releaseHold}

// A HoldName is the part of a query that names a hold.
type HoldName struct {
	Place
	Name string `query:"name" doc:"The hold's, such as that of a case. It is stored in the clear."`
}

func (q HoldName) check() error { return cmp.Or(store.CheckHoldName(q.Name), q.Place.check()) }

// A HoldQuery says what a hold is on.
type HoldQuery struct {
	HoldName
	Refs     []string  `query:"call" doc:"Hold the recording of this invocation, or the recording with this id."`
	Function string    `query:"function" doc:"Hold this function's recordings."`
	Since    time.Time `query:"since" doc:"Hold those that were being written from then on."`
	Until    time.Time `query:"until" doc:"And until then. Without it, future recordings are held too."`
	All      bool      `query:"all" doc:"Hold the whole namespace."`
}

func (q HoldQuery) check() error {
	switch period := q.Function != "" || !q.Since.IsZero() || !q.Until.IsZero(); {
	case len(q.Refs) == 0 && !period && !q.All:
		return errors.New("say what to hold: calls, --function, --since and --until, or --all")
	case len(q.Refs) > 0 && period, q.All && (period || len(q.Refs) > 0):
		return errors.New("hold either calls, or a function and a period, or --all; one name can be given to several holds")
	}
	return q.HoldName.check()
}

// Released says how many holds had a name.
type Released struct {
	Name  string `json:"name"`
	Holds int    `json:"holds"`
}

func listHolds(s *session, q Place, yield func(*store.Hold) error) error {
	open, err := s.enter(q)
	if err != nil {
		return err
	}
	holds, err := open.Holds(s.ctx)
	return yieldAll(holds, err, yield)
}

func placeHold(s *session, q HoldQuery, yield func(*store.Hold) error) error {
	if len(q.Refs) > 0 {
		q.Place = s.locate(q.Place, q.Refs[0])
	}
	open, err := s.enter(q.Place)
	if err != nil {
		return err
	}
	hold := &store.Hold{Name: q.Name, Function: q.Function, Since: q.Since, Until: q.Until}
	for _, word := range q.Refs {
		id, err := s.recordingOf(open, word)
		if err != nil {
			return err
		} else if !slices.Contains(hold.Recordings, id) {
			hold.Recordings = append(hold.Recordings, id)
		}
	}
	if q.Function != "" { // a misspelt name would hold nothing
		if found, err := open.Recordings(s.ctx, store.Filter{Function: q.Function, Limit: 1}); err == nil && len(found) == 0 {
			s.Remark("no recording has this function's name, so the hold is only on those that are yet to be made")
		}
	}
	return yieldAll([]*store.Hold{hold}, open.PlaceHold(s.ctx, hold), yield)
}

// recordingOf gives, for a pinned copy, the recording that it was cut from. A hold on that is on its copies too.
func (s *session) recordingOf(open *store.Store, word string) (uuid.UUID, error) {
	call, err := open.Find(s.ctx, word)
	if err == nil {
		word = call.Recording.String()
	} else if !errors.Is(err, store.ErrNotFound) {
		return uuid.Nil, err
	}
	info, recordingErr := open.FindRecording(s.ctx, word)
	if recordingErr != nil {
		return uuid.Nil, cmp.Or(err, recordingErr)
	}
	return cmp.Or(info.Origin, info.ID), nil
}

func releaseHold(s *session, q HoldName, yield func(Released) error) error {
	open, err := s.enter(q.Place)
	if err != nil {
		return err
	}
	count, err := open.ReleaseHold(s.ctx, q.Name)
	return yieldAll([]Released{{q.Name, count}}, err, yield)
}
