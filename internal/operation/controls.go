package operation

import (
	"errors"
	"net/http"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/controls"
	"github.com/reprise-faas/reprise/internal/faas"
)

// Pause is `reprise pause`.
var Pause = &Operation[Scope, Recorded]{Route{
	Name: "pause", Method: http.MethodPost, Path: "/controls/pause", Role: access.Operate,
	Summary: "Stop recording a function, a namespace, or all.",
}, pause}

// Resume is `reprise resume`.
var Resume = &Operation[Scope, Recorded]{Route{
	Name: "resume", Method: http.MethodPost, Path: "/controls/resume", Role: access.Operate,
	Summary: "Lift every pause and forget every crash loop within a function, a namespace, or all.",
}, resume}

// SetShare is `reprise sample`.
var SetShare = &Operation[ShareQuery, Recorded]{Route{
	Name: "sample", Method: http.MethodPost, Path: "/controls/sample", Role: access.Operate,
	Summary: "Record only a share of the replicas of a function, a namespace, or all.",
}, setShare}

// ListControls is `reprise controls`.
var ListControls = &Operation[Place, controls.Rule]{Route{
	Name: "listControls", Method: http.MethodGet, Path: "/controls", Role: access.Operate, Shape: Lines,
	Summary: "List the rules in force, by default for every namespace that the token has.",
}, listControls}

// A Scope names a function, a namespace, or all.
type Scope struct {
	Place
	Function string `query:"function" doc:"One function of the namespace."`
	All      bool   `query:"all" doc:"Every namespace."`
}

func (q Scope) check() error {
	const longest = 253
	switch {
	case q.All == (q.Namespace != "" || q.Function != ""):
		return errors.New("name a function or a --namespace, or else give --all")
	case len(q.Function) > longest:
		return errors.New("a function's name is at most 253 bytes")
	}
	return q.Place.check()
}

// A ShareQuery sets the share of a scope.
type ShareQuery struct {
	Scope
	Share *float64 `query:"share" doc:"From 0 to 1."`
	Clear bool     `query:"clear" doc:"Remove this scope's share, so that a wider one counts."`
}

func (q ShareQuery) check() error {
	if q.Clear == (q.Share != nil) || q.Share != nil && !(*q.Share >= 0 && *q.Share <= 1) {
		return errors.New("give a share from 0 to 1, such as 0.25 or 25%, or else --clear")
	}
	return q.Scope.check()
}

// A Recorded says how much of a scope is recorded now.
type Recorded struct {
	controls.Scope
	Paused   bool             `json:"paused"`
	PausedBy []controls.Scope `json:"pausedBy,omitempty"` // wider scopes
	Share    float64          `json:"share"`
}

// change edits the rules for a scope, in which the grant must have its role.
func (s *session) change(q Scope, yield func(Recorded) error, edit func(*controls.Rules, controls.Scope)) (err error) {
	scope := controls.Scope{Function: q.Function}
	if q.All {
		err = permit(s.Grant, "", s.role)
	} else {
		scope.Namespace, err = s.namespace(q.Place)
	}
	if err == nil {
		err = s.Opening(Subject{Namespace: scope.Namespace, Function: scope.Function})
	}
	if err != nil {
		return err
	} else if s.Store.Home == "" {
		return errors.New("there is no data folder: set REPRISE_HOME")
	}
	rules, err := controls.Change(s.Store.Home, func(rules *controls.Rules) { edit(rules, scope) })
	if err != nil {
		return err
	}
	now := Recorded{Scope: scope, Paused: rules.Paused(scope), Share: rules.Share(scope)}
	for _, r := range rules {
		if r.Paused && r.Scope != scope && r.Contains(scope) {
			now.PausedBy = append(now.PausedBy, r.Scope)
		}
	}
	return yield(now)
}

func pause(s *session, q Scope, yield func(Recorded) error) error {
	return s.change(q, yield, func(rules *controls.Rules, scope controls.Scope) { rules.For(scope).Paused = true })
}

func resume(s *session, q Scope, yield func(Recorded) error) error {
	looped := false
	err := s.change(q, yield, func(rules *controls.Rules, scope controls.Scope) {
		for i := range *rules {
			if r := &(*rules)[i]; scope.Contains(r.Scope) {
				looped, r.Paused, r.CrashLoop = looped || r.CrashLoop != "", false, ""
			}
		}
	})
	if err == nil && looped {
		s.Remark("replicas that were started without the stub after a crash loop are recorded once they are replaced: deploy again")
	}
	return err
}

func setShare(s *session, q ShareQuery, yield func(Recorded) error) error {
	return s.change(q.Scope, yield, func(rules *controls.Rules, scope controls.Scope) {
		r := rules.For(scope)
		r.Share, r.Capped = q.Share, !q.Clear && !s.Grant.Allows("", s.role)
	})
}

func listControls(s *session, q Place, yield func(controls.Rule) error) error {
	rules, err := controls.Load(s.Store.Home)
	return yieldAll(rules, err, func(r controls.Rule) error {
		if r.Namespace != "" && !s.selects(q, r.Namespace) { // the rule for all concerns everyone
			return nil
		}
		return yield(r)
	})
}

// selects is for a query that by default means every namespace of the grant.
func (s *session) selects(p Place, namespace string) bool {
	return s.Grant.Allows(namespace, s.role) && (p.Namespace == "" || faas.StoreNamespace(p.Namespace) == namespace)
}
