package operation

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/rerun"
)

// withHistory adds the calls that came before the chosen ones, from the first, for as long as that is cheap and
// leaves none out.
func (p *rerunPlan) withHistory(process *served) (calls []rerun.Call, err error) {
	last := process.calls[len(process.calls)-1]
	others, unseen, err := p.othersBefore(process, last)
	if err != nil {
		return nil, err
	}
	allowance := DefaultHistory
	if p.History != nil {
		allowance = *p.History
	}
	patience, skipped := time.Duration(allowance)*earlierPace, unseen
	for _, call := range process.calls {
		n, _ := slices.BinarySearchFunc(others, call, byRequest)
		for _, other := range others[:n] {
			patience -= other.Duration
		}
		if allowance -= n; skipped > 0 || allowance < 0 || patience < 0 && p.History == nil {
			skipped += n
		} else {
			for _, other := range others[:n] {
				if err := p.Opening(subjectOf(process.namespace, other)); err != nil {
					return nil, err
				}
				calls = append(calls, rerun.Call{Invocation: p.withTimeline(process, other), Earlier: true})
			}
		}
		calls, others = append(calls, rerun.Call{Invocation: p.withTimeline(process, call), Skipped: skipped}), others[n:]
	}
	return calls, nil
}

// othersBefore lists the calls of a process that were not chosen, up to one that was. It also counts those that
// cannot be had.
func (p *rerunPlan) othersBefore(process *served, last *recording.Invocation) (others []*recording.Invocation, unseen int, err error) {
	if process.store == nil {
		return nil, process.Recording.Manifest.Excerpt.OtherCalls, nil
	}
	if manifest, err := process.store.Manifest(p.ctx, last.Recording); last.Stream != 0 || err != nil || manifest.Excerpt.Of != uuid.Nil {
		return nil, manifest.Excerpt.OtherCalls, nil
	}
	if p.listed != last.Recording {
		if err := p.list(process.store, last.Recording); err != nil {
			return nil, 0, err
		}
	}
	h := p.histories[last.Log]
	return h.calls, h.unseen, nil
}

// A history is the calls of a process that were not chosen, in order, unless they are too many to hold.
type history struct {
	calls  []*recording.Invocation
	unseen int
}

func (p *rerunPlan) list(open *store.Store, id uuid.UUID) error {
	p.listed, p.histories = id, map[uint32]history{}
	for other, err := range open.List(p.ctx, store.Filter{Recording: id}) {
		if err != nil {
			return err
		}
		process := p.byLog[logOf{id, other.Log, nil}]
		if process == nil || p.chosen[other.ID] || byRequest(other, process.calls[len(process.calls)-1]) > 0 {
			continue
		}
		if h := p.histories[other.Log]; len(h.calls) < maxRerun {
			p.histories[other.Log] = history{calls: append(h.calls, other)}
		} else {
			p.histories[other.Log] = history{h.calls, h.unseen + 1}
		}
	}
	for _, h := range p.histories {
		slices.SortFunc(h.calls, byRequest)
	}
	return nil
}

// withTimeline returns the whole of a call that a list has given.
func (p *rerunPlan) withTimeline(process *served, call *recording.Invocation) *recording.Invocation {
	if process.store != nil && call.Timeline == nil {
		if whole, err := process.store.Find(p.ctx, call.ID.String()); err == nil && whole.Recording == call.Recording {
			return whole
		}
	}
	return call
}
