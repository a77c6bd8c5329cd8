package operation

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/controls"
	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/internal/readlog"
	"github.com/reprise-faas/reprise/recording/store"
)

// ListUsage is `reprise usage`.
var ListUsage = &Operation[Place, Usage]{Route{
	Name: "listUsage", Method: http.MethodGet, Path: "/usage", Role: access.Operate, Load: Looks, Shape: Lines,
	Summary: "Give what recording costs, by default for every namespace that the token has.",
}, listUsage}

// ListReads is `reprise reads`.
var ListReads = &Operation[ReadsQuery, *readlog.Entry]{Route{
	Name: "listReads", Method: http.MethodGet, Path: "/reads", Role: access.Operate, Load: Looks, Shape: Lines,
	Summary: "List who read or changed what, the newest first. Refusals are for the operator of all namespaces.",
}, listReads}

// A Usage is what recording costs in a namespace.
type Usage struct {
	Namespace   string        `json:"namespace"`
	Calls       int           `json:"calls"` // that are in the store
	Recordings  int           `json:"recordings"`
	Stored      int64         `json:"storedBytes"`
	Supervisors int           `json:"supervisors"` // that are running
	CPU         time.Duration `json:"cpuNs"`       // of all that there have been
	Memory      int64         `json:"memoryBytes"`
}

func listUsage(s *session, q Place, yield func(Usage) error) error {
	costs, err := controls.Costs(s.Store.Home)
	if err != nil {
		return err
	}
	namespaces := s.namespaces(s.role)
	if q.Namespace != "" {
		namespaces = []string{faas.StoreNamespace(q.Namespace)}
	}
	var failures []error // one namespace's should not hide the others
	for _, namespace := range namespaces {
		if err := permit(s.Grant, namespace, s.role); err != nil {
			return err
		}
		u := Usage{Namespace: namespace}
		if i := slices.IndexFunc(costs, func(c controls.Cost) bool { return c.Namespace == namespace }); i >= 0 {
			u.Supervisors, u.CPU, u.Memory = costs[i].Supervisors, costs[i].CPU, costs[i].Memory
		}
		if err := s.measure(&u); CodeOf(err) != NotFound {
			failures = append(failures, err)
		}
		if err := yield(u); err != nil {
			return err
		}
	}
	return errors.Join(failures...)
}

func (s *session) measure(u *Usage) error {
	open, err := s.store(u.Namespace, s.role)
	if err != nil {
		return err
	}
	recordings, err := open.Recordings(s.ctx, store.Filter{})
	if err != nil {
		return err
	}
	for _, r := range recordings {
		u.Calls, u.Recordings = u.Calls+r.Calls, u.Recordings+1
	}
	// Only a collection knows the size of a store, and a dry one changes nothing.
	const century = 100 * 365 * 24 * time.Hour
	c, err := open.GC(s.ctx, store.GCOptions{Retention: store.Retention{MaxAge: century, KeepFailures: century}, DryRun: true})
	if c != nil {
		u.Stored = c.Kept + c.Freed
	}
	return err
}

// A ReadsQuery selects entries of the log.
type ReadsQuery struct {
	Place
	Who        string    `query:"who" doc:"Only those of admin, or of the token with this name and those made with it."`
	Invocation string    `query:"invocation" doc:"Only those of calls whose id begins with this."`
	Refused    bool      `query:"refused" doc:"Only refusals."`
	Since      time.Time `query:"since" doc:"Only those from this time on."`
	Limit      *int      `query:"limit" doc:"At most this many: 50 by default, and all for 0."`
}

func (q ReadsQuery) check() error { return Period{Place: q.Place, Limit: q.Limit}.check() }

func listReads(s *session, q ReadsQuery, yield func(*readlog.Entry) error) error {
	entries, err := readlog.Read(s.Store.Home, func(e *readlog.Entry) bool {
		switch {
		case !s.selects(q.Place, e.Namespace):
		case e.Refused != "" && !s.Grant.Allows("", s.role): // it may name another namespace's token
		case q.Who != "" && !strings.HasPrefix(e.Who+".", q.Who+"."):
		case !strings.HasPrefix(e.Invocation, q.Invocation) && !strings.HasPrefix(e.Ref, q.Invocation):
		case q.Refused && e.Refused == "", e.Time.Before(q.Since):
		default:
			return true
		}
		return false
	}, Period{Limit: q.Limit}.filter(false).Limit)
	return yieldAll(entries, err, yield)
}
