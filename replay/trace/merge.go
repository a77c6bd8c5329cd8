package trace

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/reprise-faas/reprise/replay/internal/calls"
	"github.com/reprise-faas/reprise/replay/internal/stage"
)

// Function traces a few of a function's calls, and writes the profile of its mean call. Each counts for as
// many calls as it stands for, so that the anomalies among them show and do not prevail.
func Function(ctx context.Context, source Source, o Options, w io.Writer) (_ *Summary, err error) {
	defer stage.Guard(ctx, &err)
	if err := o.Check(true); err != nil {
		return nil, err
	}
	picked, progress := pick(source.Calls, cmp.Or(o.Calls, UsualCalls)), stage.Progress(source.Remark, "tracing")
	sum, among := newMean(source.Function), 0
	var picks []Pick
	for i, b := range picked {
		t, err := source.Open(b.example())
		var s *story
		if err == nil {
			s, err = run(ctx, t, Options{}, nil, func(share float64) { progress((float64(i) + share) / float64(len(picked))) })
		}
		if ctx.Err() != nil || err != nil && i == len(picked)-1 && among == 0 {
			return nil, cmp.Or(err, ctx.Err())
		} else if err != nil {
			source.Remark(fmt.Sprintf("%s is left out, with the %d calls that it stands for: %v", b.example().ID, b.stands, err))
			continue
		}
		own := s.summary()
		picks = append(picks, Pick{own.ID, cmp.Or(b.anomaly, fmt.Sprint(own.Method, " ", own.Path)), b.stands, own.Duration, own.Cause})
		among += b.stands
		sum.add(s, float64(b.stands))
	}
	mean := newMean(source.Function)
	mean.add(sum, 1/float64(among))
	summary := mean.summary()
	summary.Among, summary.Picked = among, picks
	return summary, mean.write(w, o.Format, summary)
}

func newMean(name string) *story {
	return &story{Tree: calls.NewTree(), name: name, findings: map[Finding]time.Duration{}}
}

func (s *story) add(other *story, scale float64) {
	s.Add(other.Tree, scale)
	s.ended += time.Duration(scale * float64(other.ended-other.arrived))
	for f, spent := range other.findings {
		// Lanes have other numbers in each call.
		if f.Lane = ""; f.Holder.Lane != "" {
			f.Holder.Lane = "another thread"
		}
		s.findings[f] += time.Duration(scale * float64(spent))
	}
}
