package operation

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/report"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/compare"
)

const (
	maxBystanders = 20
	// bystanderReach is how long before a chain one may have begun.
	bystanderReach = time.Minute
)

// ReplayTree is `reprise replay --tree`.
var ReplayTree = &Operation[TreeQuery, *compare.Chain]{Route{
	Name: "replayTree", Method: http.MethodPost, Path: "/invocations/{ref}/tree", Role: access.Reveal, Load: Heavy,
	Summary: "Run all calls of a tree again, and give the order in which they read and wrote objects.",
}, replayTree}

// A TreeQuery names calls whose trees are wanted.
type TreeQuery struct {
	Replayed
	With   []string `query:"with" doc:"Further calls, whose trees are replayed too."`
	Reveal bool     `query:"reveal" doc:"Do not mask secrets."`
}

type chainer struct {
	*session
	TreeQuery
	chain compare.Chain
}

func replayTree(s *session, q TreeQuery, yield func(*compare.Chain) error) error {
	c := &chainer{session: s, TreeQuery: q}
	for _, q.Ref = range append([]string{q.Ref}, q.With...) {
		ref, err := s.openCall(q.Replayed)
		if err == nil {
			err = c.addTree(ref)
		}
		if err != nil {
			return err
		}
	}
	if err := c.addBystanders(); err != nil {
		return err
	}
	c.chain.Close()
	if err := yield(&c.chain); err != nil {
		return err
	} else if slices.ContainsFunc(c.chain.Calls, func(m compare.Member) bool { return m.Problem != "" }) {
		return errors.New("not every call has replayed exactly")
	}
	return nil
}

func (c *chainer) has(id uuid.UUID) bool {
	return slices.ContainsFunc(c.chain.Calls, func(m compare.Member) bool { return m.ID == id })
}

func (c *chainer) addTree(ref *reference) error {
	var rows []report.Relative
	if ref.store != nil {
		rows = c.tree(ref)
	}
	if len(rows) >= maxRelatives {
		c.Remark(fmt.Sprintf("only the first %d calls of the tree are replayed", maxRelatives))
	}
	for _, row := range rows {
		m := compare.Member{Summary: compare.Summary{ID: row.ID}, Parent: row.Parent, Depth: row.Depth}
		if c.has(row.ID) {
			continue
		} else if row.Function == "" {
			c.chain.Calls = append(c.chain.Calls, m)
		} else if err := c.addStored(m, row.Namespace); err != nil {
			return err
		}
	}
	if !c.has(ref.Invocation.ID) {
		c.add(compare.Member{}, ref, nil)
	}
	return nil
}

func (c *chainer) addStored(m compare.Member, namespace string) error {
	ref, release, err := c.openBriefly(Replayed{Named{Place{namespace}, m.ID.String()}, c.Memory})
	defer release()
	if _, unopened := errors.AsType[*unopenedError](err); err != nil && !unopened {
		return err
	}
	c.add(m, ref, err)
	return c.ctx.Err()
}

func (c *chainer) add(m compare.Member, ref *reference, unopened error) {
	var secrets []string
	if unopened == nil {
		secrets = ref.Recording.Manifest.Secrets
	}
	c.chain.Add(m, ref.call(), unopened, newMasker(c.Reveal, secrets...))
}

// addBystanders adds the other calls that wrote to the chain's objects while it was using them.
func (c *chainer) addBystanders() error {
	if len(c.chain.Accesses) == 0 || c.Own && IsPath(c.Ref) {
		return nil
	}
	from := slices.MinFunc(c.chain.Accesses, func(a, b compare.Access) int { return a.Began.Compare(b.Began) }).Began
	to := slices.MaxFunc(c.chain.Accesses, func(a, b compare.Access) int { return a.Ended.Compare(b.Ended) }).Ended
	var found []relative
	for _, namespace := range c.namespaces(c.role) {
		calls, err := c.writersDuring(namespace, from, to)
		if err != nil && CodeOf(err) != NotFound {
			c.Remark(fmt.Sprintf("the other calls in namespace %s are not looked at: %v", namespace, err))
		}
		found = append(found, calls...)
	}
	if len(found) > maxBystanders {
		c.Remark(fmt.Sprintf("%d other calls wrote to these objects meanwhile, and only %d are replayed", len(found), maxBystanders))
	}
	slices.SortFunc(found, func(a, b relative) int { return a.call.Started.Compare(b.call.Started) })
	return yieldAll(found[:min(len(found), maxBystanders)], nil, func(r relative) error {
		return c.addStored(compare.Member{Summary: compare.Summary{ID: r.id}, Parent: r.call.Parent, Bystander: true}, r.namespace)
	})
}

func (c *chainer) writersDuring(namespace string, from, to time.Time) (found []relative, err error) {
	open, err := c.store(namespace, c.role)
	if err != nil {
		return nil, err
	}
	var overlapping []uuid.UUID
	listed := 0
	for call, err := range open.List(c.ctx, store.Filter{Since: from.Add(-bystanderReach), Until: to, Limit: maxNeighbours}) {
		if listed++; err != nil {
			return nil, err
		} else if call.Started.Add(call.Duration).After(from) && !c.has(call.ID) {
			overlapping = append(overlapping, call.ID)
		}
	}
	if listed == maxNeighbours {
		c.Remark(fmt.Sprintf("only the last %d calls of that time in namespace %s are searched for other writers", maxNeighbours, namespace))
	}
	for _, id := range overlapping {
		call, err := open.Find(c.ctx, id.String()) // a list has no timelines
		if err != nil {
			return found, err
		} else if slices.ContainsFunc(call.Timeline, func(m recording.Moment) bool {
			return m.Kind == recording.MomentObjectWrite && m.Object != nil && c.chain.Touches(m.Object.Bucket, m.Object.Key)
		}) {
			found = append(found, relative{id, namespace, call})
		}
	}
	return found, nil
}
