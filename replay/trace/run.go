//go:build linux && amd64

package trace

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/calls"
	"github.com/reprise-faas/reprise/replay/internal/stage"
)

// run replays a target. Of the formats it writes only the lists of calls.
func run(ctx context.Context, t Target, o Options, w io.Writer, progress func(float64)) (*story, error) {
	st, err := stage.Open(ctx, t)
	if err != nil {
		return nil, err
	}
	defer st.Close()
	tracer, err := calls.New(st, o.spans())
	if err != nil {
		return nil, err
	}
	s := newStory(st, tracer.Tree)
	c := newChronicle(s, st, tracer)
	if err := tracer.Run(progress, c.passed); err != nil {
		return nil, err
	} else if len(s.stretches) == 0 {
		return nil, fmt.Errorf("none of the function's code ran in what is recorded of this call")
	}
	c.finish()
	if s.Pruned {
		t.Remark("chains of calls beyond the first %d, or deeper than %d, are counted as their callers'", calls.MaxNodes, calls.MaxDepth)
	}
	if inv := st.Invocation; inv != nil && inv.Stream != 0 {
		s.warm = max(s.warm, s.handlerEntered())
	}
	s.findPath()
	if o.Format == Calls || o.Format == CallsJSON {
		err = s.list(st, w, o)
	} else if s.shortest > 0 && o.spans() > 0 {
		t.Remark("the timeline has the %d longest calls, from about %d instructions; --spans keeps more, and --format calls has all",
			len(s.spans), s.shortest)
	}
	return s, err
}

func (o Options) spans() int {
	switch o.Format {
	case Perfetto:
		return cmp.Or(o.Spans, usualSpans)
	case OTLP:
		return cmp.Or(o.Spans, usualOTLPSpans)
	}
	return 0
}

func newStory(st *stage.Stage, tree *calls.Tree) *story {
	_, program := st.Program()
	first, last := &st.Events[0], cmp.Or(st.Ending, &st.Events[len(st.Events)-1])
	s := &story{
		Tree: tree, origin: st.Recording.Manifest.Started, name: cmp.Or(st.Recording.Manifest.Name, path.Base(program)),
		arrived: first.Time, began: first.Time, ended: max(last.Time+last.Duration, first.Time), findings: map[Finding]time.Duration{},
	}
	inv := st.Invocation
	if inv == nil {
		return s
	}
	s.report, s.began = st.Report(), inv.Started.Sub(s.origin)
	s.arrived, s.ended = s.began-stage.Queued(s.report), s.began+inv.Duration
	// A call that came before its replica was there, or is the first that it got, has waited for its start.
	if s.warm = s.arrived; st.Earlier == 0 || s.arrived < 0 && st.Earlier == stage.Warm {
		s.warm = s.began
	}
	for _, m := range inv.Timeline {
		if stall, ok := m.Stall(); ok {
			stall.At += s.began
			s.stalls = append(s.stalls, stall)
		}
	}
	return s
}

// handlerEntered returns when a process that was started for a call had loaded its code, and began to use it.
func (s *story) handlerEntered() (at time.Duration) {
	inOwn, loading := make([]bool, len(s.Nodes)), time.Duration(0)
	for i, n := range s.Nodes[1:] {
		f := &s.Functions[n.Function]
		if inOwn[i+1] = f.Own || inOwn[n.Parent]; !f.Own || inOwn[n.Parent] || n.Calls == 0 {
			continue
		}
		if f.Name != "<module>" && !strings.Contains(f.Name, ".init") && (f.Name != "(anonymous)" || f.Line > 1) {
			return s.timeAt(n.First)
		}
		loading = cmp.Or(loading, s.timeAt(n.First))
	}
	return loading
}

func laneName(l *calls.Lane) string {
	if l.Thread == 0 {
		return fmt.Sprint("goroutine ", l.Number)
	}
	return fmt.Sprint("thread ", l.Thread)
}

// isCall reports whether an event begins a system call.
func isCall(e *recording.Event) bool { return e.Kind == recording.Call || e.Kind == recording.Enter }
