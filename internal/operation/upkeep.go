package operation

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/settings"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

// Erase is `reprise erase`.
var Erase = &Operation[EraseQuery, *store.Erasure]{Route{
	Name: "erase", Method: http.MethodDelete, Path: "/invocations/{ref}", Role: access.Operate, Load: Heavy, Shape: Lines,
	Summary: "Destroy a call's data, and all that its process recorded from then on. An X-Call-Id erases each attempt.",
}, erase}

// Collect is `reprise gc`.
var Collect = &Operation[CollectQuery, *store.Collection]{Route{
	Name: "gc", Method: http.MethodPost, Path: "/gc", Role: access.Operate, Load: Heavy,
	Summary: "Delete the recordings that are too old, or do not fit.",
}, collect}

// Verify is `reprise verify`.
var Verify = &Operation[Place, *store.Verification]{Route{
	Name: "verify", Method: http.MethodPost, Path: "/verify", Role: access.Operate, Load: Heavy,
	Summary: "Check every signature, hash and chain in a namespace.",
}, verifyStore}

// An EraseQuery names a call to erase.
type EraseQuery struct {
	Named
	DryRun bool `query:"dryRun" doc:"Say what it would cost, and change nothing."`
}

func erase(s *session, q EraseQuery, yield func(*store.Erasure) error) error {
	namespace, err := s.namespace(s.locate(q.Place, q.Ref))
	if err != nil {
		return err
	}
	open, err := s.store(namespace, s.role)
	if err != nil {
		return err
	}
	calls, err := s.attempts(open, q.Ref)
	running := false
	err = yieldAll(calls, err, func(call *recording.Invocation) error {
		if err := s.Opening(subjectOf(namespace, call)); err != nil {
			return err
		}
		e, err := open.Erase(s.ctx, call, store.EraseOptions{DryRun: q.DryRun})
		if err != nil {
			return err
		}
		running = running || e.Running
		return yield(e)
	})
	if err == nil && running {
		s.Remark("the process may still be running, with the data in its memory: restart it.\n" +
			"After an erasure its further calls are not listed, and gc destroys what it records.")
	}
	return err
}

// attempts returns the calls that a REF names, the oldest first.
func (s *session) attempts(open *store.Store, ref string) (calls []*recording.Invocation, err error) {
	for call, err := range open.List(s.ctx, store.Filter{Ref: ref}) {
		if err != nil {
			return nil, err
		} else if call.CallID != ref {
			break
		}
		calls = append(calls, call)
	}
	for i, call := range calls { // a list has no timelines, which name the processes that relayed a call
		if calls[i], err = open.Find(s.ctx, call.ID.String()); err != nil {
			return nil, err
		}
	}
	if slices.Reverse(calls); len(calls) > 0 {
		return calls, nil
	}
	call, err := open.Find(s.ctx, ref)
	return []*recording.Invocation{call}, err
}

// A CollectQuery says what to keep. What it leaves out is as the site's variables say.
type CollectQuery struct {
	Place
	MaxAge       *time.Duration `query:"maxAge" doc:"How long calls are kept."`
	KeepFailures *time.Duration `query:"keepFailures" doc:"How long failed calls are kept."`
	MaxSize      int64          `query:"maxSize" doc:"The most bytes that the namespace may take."`
	DryRun       bool           `query:"dryRun" doc:"Say what would be deleted, and change nothing."`
}

func collect(s *session, q CollectQuery, yield func(*store.Collection) error) error {
	policy, err := settings.Retention()
	if err != nil {
		return err
	}
	policy = store.Retention{
		MaxAge: *cmp.Or(q.MaxAge, &policy.MaxAge), KeepFailures: *cmp.Or(q.KeepFailures, &policy.KeepFailures),
		MaxSize: cmp.Or(q.MaxSize, policy.MaxSize),
	}
	enter := s.enter
	if s.Own { // on a new machine, this may be the first command
		enter = s.enterToWrite
	}
	open, err := enter(q.Place)
	if err != nil {
		return err
	}
	c, err := open.GC(s.ctx, store.GCOptions{Retention: policy, DryRun: q.DryRun})
	if c == nil {
		return err
	}
	if policy.MaxSize > 0 && c.Kept > policy.MaxSize {
		defer s.Remark("the store stays over --max-size: what is left is pinned or held, or is needed by running processes")
	}
	return errors.Join(err, yield(c))
}

func verifyStore(s *session, q Place, yield func(*store.Verification) error) error {
	open, err := s.enter(q)
	if err != nil {
		return err
	}
	v, err := open.Verify(s.ctx, store.VerifyOptions{Remark: s.Remark})
	if err != nil {
		return err
	}
	return yield(v)
}
