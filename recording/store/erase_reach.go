package store

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// cuts has the first erased event of each log that has any.
type cuts map[uint32]uint64

func (c cuts) erases(log uint32, event uint64) bool {
	first, ok := c[log]
	return ok && first <= event
}

func (c cuts) add(log uint32, event uint64) {
	if !c.erases(log, event) {
		c[log] = event
	}
}

// A lineage is what links say of a recording's processes, even where their segments are gone.
type lineage map[uint32]*process

type process struct {
	parent     uint32 // 0 if no event names it
	forkedAt   uint64 // of the parent's events
	bornUnseen bool   // it began during a gap
	born       time.Duration
	gaps       []gap
	ended      bool
}

type gap struct {
	event uint64
	time  time.Duration
}

func (n lineage) of(log uint32) *process {
	if n[log] == nil {
		n[log] = &process{}
	}
	return n[log]
}

func (n lineage) visit(l *chain.Link, _ []chain.Part) error {
	for _, part := range l.Parts {
		s := part.Segment
		if s == nil || s.Keyframe != 0 {
			continue
		}
		p := n.of(s.Log)
		if p.ended = s.Last; s.First == 1 {
			p.born, p.bornUnseen = s.Start, s.Opening != parts.AtFork && s.Log != recording.RootLog
		}
		if s.Opening == parts.AtGap {
			p.gaps = append(p.gaps, gap{s.First, s.Start})
		}
		for _, child := range s.Children {
			n.of(child.Log).parent, n.of(child.Log).forkedAt = s.Log, child.Event
		}
	}
	return nil
}

// descend adds to reach the cuts of earlier erasures, and the logs of all processes that were forked
// after a cut. One of unknown parentage counts if a process that is cut was not being recorded before it began.
func (h *history) descend(ctx context.Context, reach cuts) (lineage, error) {
	for _, t := range h.tombstones {
		for _, c := range t.Cuts {
			reach.add(c.Log, c.Event)
		}
	}
	n := lineage{}
	if err := h.walk(ctx, n.visit); err != nil {
		return nil, err
	}
	logs := slices.Sorted(maps.Keys(n))
	blind := time.Duration(math.MaxInt64)
	for more := true; more; {
		more = false
		for _, log := range logs {
			p := n[log]
			tainted := p.parent != 0 && reach.erases(p.parent, p.forkedAt) || p.parent == 0 && p.bornUnseen && p.born >= blind
			if tainted && !reach.erases(log, 0) {
				reach[log], more = 0, true
			}
			for _, g := range p.gaps {
				if reach.erases(log, g.event) && g.time < blind {
					blind, more = g.time, true
				}
			}
		}
	}
	return n, nil
}

// firstEffect steps back from the event that notes a request over those that carry the start of its bytes.
func (h *history) firstEffect(ctx context.Context, log uint32, event uint64) (uint64, error) {
	const most = 16 // segments
	var before []chain.Part
	err := h.walk(ctx, func(_ *chain.Link, standing []chain.Part) error {
		for _, p := range standing {
			if p.Kind == chain.Segment && p.Log == log && p.Segment.Keyframe == 0 && p.Segment.First < event {
				before = append(before[max(0, len(before)-most):], p)
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	for _, p := range slices.Backward(before) {
		if p.Segment.First+p.Segment.Count < event {
			break
		}
		start := p.Segment.First
		err := h.eachEvent(ctx, &p, event, func(number uint64, e *recording.Event) error {
			if e.Kind != recording.Changes {
				start = number + 1
			}
			return nil
		})
		if event = start; err != nil || event > p.Segment.First {
			return event, err
		}
	}
	return event, nil
}
