package operation

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/objects"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/rerun"
)

const (
	// DefaultHistory is how many earlier calls of a process are rerun for their state, unless a query says.
	DefaultHistory = 200
	// earlierPace is how long those may have taken, on average over the allowance.
	earlierPace = 25 * time.Millisecond
	// maxRerun bounds the calls of one query.
	maxRerun = 100_000
)

// PrepareRerun is the half of `reprise rerun` that needs the recordings. It writes to Stdout what rerun.Run reads.
var PrepareRerun = &Operation[RerunQuery, struct{}]{Route{
	Name: "prepareRerun", Method: http.MethodPost, Path: "/reruns", Role: access.Reveal, Load: Heavy, Shape: Bytes,
	Summary: "Give what some calls got from outside, in a form that is only for `reprise rerun`. It holds their secrets.",
}, prepareRerun}

// A RerunQuery names calls, or selects them.
type RerunQuery struct {
	CallsQuery
	Refs    []string `query:"refs" doc:"The calls, or whole recordings, in place of a selection."`
	History *int     `query:"history" doc:"At most this many other calls of each process are added, for the state that they leave: 200 by default."`
	Memory  int64    `query:"memory" doc:"The most bytes that a replay may use. By default the service's limit."`
}

func (q RerunQuery) role() access.Role { return access.Reveal }

func (q RerunQuery) check() error {
	if q.History != nil && (*q.History < 0 || *q.History > maxRerun) {
		return errors.New("--history is a number of calls, from 0 to 100000")
	} else if slices.Contains(q.Refs, "") {
		return errors.New("a REF is empty")
	}
	return q.CallsQuery.check()
}

// A served is the chosen calls of one recorded process.
type served struct {
	*reference // whose Recording is opened only when it is needed, if it lies in a store
	calls      []*recording.Invocation
}

type rerunPlan struct {
	*session
	RerunQuery
	processes []*served
	byLog     map[logOf]*served
	chosen    map[uuid.UUID]bool

	listed    uuid.UUID // the recording whose histories these are
	histories map[uint32]history
}

type logOf struct {
	recording uuid.UUID
	log       uint32
	file      *recording.Recording // since two exports of one process each have their own part of it
}

func prepareRerun(s *session, q RerunQuery, _ func(struct{}) error) error {
	p := &rerunPlan{session: s, RerunQuery: q, byLog: map[logOf]*served{}, chosen: map[uuid.UUID]bool{}}
	if err := p.choose(); err != nil {
		return err
	}
	var processes []rerun.Process
	var opened []io.Closer
	closeLast := func() {
		for _, c := range opened {
			_ = c.Close()
		}
		opened = nil
	}
	defer closeLast()
	for _, process := range p.processes {
		slices.SortFunc(process.calls, byRequest)
	}
	for _, process := range p.processes {
		calls, err := p.withHistory(process)
		if err != nil {
			return err
		}
		processes = append(processes, rerun.Process{Calls: calls, Open: func() (*recording.Recording, replay.Options, error) {
			if closeLast(); process.store == nil {
				return process.Recording, process.options, nil
			}
			id, o := process.calls[0].Recording, process.options
			r, err := process.store.Recording(s.ctx, id)
			if err == nil {
				resolver := objects.NewResolver(r, s.Objects)
				opened, o.Objects, o.Cache = append(opened, resolver, r), resolver, storeCache{process.store, id}
			}
			return r, o, err
		}})
	}
	return rerun.Prepare(s.Stdout, processes)
}

func byRequest(a, b *recording.Invocation) int { return cmp.Compare(a.Request.First, b.Request.First) }

func (p *rerunPlan) choose() error {
	options, err := p.replayOptions(p.Memory)
	if err != nil {
		return err
	}
	for _, word := range p.Refs {
		ref := &reference{options: options}
		var whole uuid.UUID
		if p.Own && IsPath(word) {
			if err = p.openPath(ref, word); err == nil && ref.Invocation == nil {
				err = Errorf(WholeRecording, "%s is a plain recording, which lists no calls: record into a store, by leaving out -o", word)
			}
		} else if err = p.enterFor(ref, Named{p.Place, word}); err == nil {
			whole, err = p.find(ref, word)
		}
		switch {
		case err != nil:
		case ref.Invocation == nil:
			err = p.addAll(ref, store.Filter{Recording: whole, Explain: true})
		default:
			p.add(ref, ref.Invocation)
		}
		if err != nil {
			return err
		}
	}
	if len(p.Refs) > 0 {
		return nil
	}
	filter, _ := p.filter()
	if p.Limit == nil {
		filter.Limit = 0
	}
	ref := &reference{options: options}
	if err := p.enterFor(ref, Named{Place: p.Place}); err != nil {
		return err
	}
	return p.addAll(ref, filter)
}

func (p *rerunPlan) addAll(ref *reference, filter store.Filter) error {
	var calls []*recording.Invocation
	for call, err := range ref.store.List(p.ctx, filter) {
		if err != nil {
			return err
		} else if len(calls)+len(p.chosen) == maxRerun {
			return Errorf(Invalid, "more than %d calls are selected: choose fewer, as with --since or --limit", maxRerun)
		}
		calls = append(calls, call)
	}
	for _, call := range slices.Backward(calls) {
		if err := p.Opening(subjectOf(ref.namespace, call)); err != nil {
			return err
		}
		p.add(ref, call)
	}
	return nil
}

func (p *rerunPlan) add(ref *reference, call *recording.Invocation) {
	if p.chosen[call.ID] {
		return
	}
	key := logOf{call.Recording, call.Log, ref.Recording}
	if p.byLog[key] == nil {
		p.byLog[key] = &served{reference: ref}
		p.processes = append(p.processes, p.byLog[key])
	}
	p.chosen[call.ID], p.byLog[key].calls = true, append(p.byLog[key].calls, call)
}
