package operation

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/report"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

const (
	maxRelatives = 200
	// queueReach is how long after a call's end one that it has queued is looked for.
	queueReach = time.Hour
)

// A relative is a call of a tree. It has only an id if it is not recorded, or not the grant's to see.
type relative struct {
	id        uuid.UUID
	namespace string
	call      *recording.Invocation
}

// tree returns all calls that stem from the same first one as ref's, each after its parent. It is nil for
// a call that stands alone.
func (s *session) tree(ref *reference) (rows []report.Relative) {
	top := relative{ref.Invocation.ID, ref.namespace, ref.Invocation}
	// The links are the guests' word, so they may form a loop.
	for above := map[uuid.UUID]bool{top.id: true}; top.call != nil && len(above) < maxRelatives; above[top.id] = true {
		parent := top.call.Parent
		if parent == uuid.Nil || above[parent] {
			break
		}
		next := s.relative(parent)
		if next.call == nil {
			rows = append(rows, report.Relative{ID: parent})
			break
		}
		top = next
	}
	met := map[uuid.UUID]bool{}
	var descend func(relative, uuid.UUID, int)
	descend = func(r relative, parent uuid.UUID, depth int) {
		if met[r.id] || len(rows) >= maxRelatives {
			return
		}
		met[r.id], rows = true, append(rows, r.row(parent, depth))
		for _, id := range s.children(r.call) {
			if !met[id] && len(rows) < maxRelatives {
				descend(s.relative(id), r.id, depth+1)
			}
		}
	}
	if descend(top, top.call.Parent, len(rows)); len(rows) == 1 {
		return nil
	}
	return rows
}

func (r relative) row(parent uuid.UUID, depth int) report.Relative {
	row := report.Relative{ID: r.id, Parent: parent, Depth: depth}
	if c := r.call; c != nil {
		row.Namespace, row.Function, row.Status, row.Outcome, row.Duration = r.namespace, c.Function, c.Status, c.Outcome, c.Duration
	}
	return row
}

func (s *session) relative(id uuid.UUID) relative {
	r := relative{id: id, namespace: s.locate(Place{}, id.String()).Namespace}
	if open, err := s.store(r.namespace, s.role); r.namespace != "" && err == nil {
		r.call, _ = open.Find(s.ctx, id.String()) // the row says that it is missing
	}
	return r
}

// children returns the calls that one has made, the oldest first: those whose answers it got, and those
// that name it.
func (s *session) children(call *recording.Invocation) (ids []uuid.UUID) {
	if call == nil {
		return nil
	}
	calledOut := call.Omitted > 0
	for _, m := range call.Timeline {
		if calledOut = calledOut || m.Kind == recording.MomentHTTP; m.Invocation != uuid.Nil && !m.Guessed {
			ids = append(ids, m.Invocation)
		}
	}
	if !calledOut {
		return nil
	}
	named := store.Filter{
		Parent: call.ID, Limit: maxRelatives,
		Since: call.Started.Add(-time.Second), Until: call.Started.Add(call.Duration + queueReach),
	}
	for _, namespace := range s.namespaces(s.role) {
		open, err := s.store(namespace, s.role)
		if err != nil {
			continue
		}
		for child, err := range open.List(s.ctx, named) {
			if err == nil {
				ids = append(ids, child.ID)
			}
		}
	}
	slices.SortFunc(ids, func(a, b uuid.UUID) int { return slices.Compare(a[:], b[:]) })
	return slices.Compact(ids)
}
