package store

import (
	"math"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/internal/testimony"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// AddTestimony adds what the witness has seen to the next commit. It is for Reprise's own recorder.
func (w *Writer) AddTestimony(t *testimony.Testimony) {
	_ = w.add(chain.Part{Kind: chain.Witness, From: t.From, Until: t.Until}, t.Append(nil)) // Commit gives the error
}

// addTestimonies keeps those of a link for as long as any of the units that the link has touched. While
// these stay the same, as in a server's chapter, one unit takes them all.
func (s *survey) addTestimonies(list []chain.Part, touched []*unit, now int64) {
	touched = slices.Compact(touched)
	for i := range list {
		if list[i].Kind != chain.Witness {
			continue
		}
		if len(touched) == 0 || !slices.Equal(touched, s.witnessed) {
			s.testimony, s.witnessed = s.newUnit(), touched
			for _, u := range touched {
				u.needs = append(u.needs, s.testimony)
			}
		}
		s.testimony.add(&list[i])
		s.testimony.newest = now
	}
}

// erasedPeriods are the times of the erased events, by log. A testimony names paths and arguments, and
// only a key could tell whose, so all of those from such a time go.
type erasedPeriods map[uint32][2]time.Duration

func (e *erasedPeriods) add(s *parts.Segment, running bool) {
	if *e == nil {
		*e = erasedPeriods{}
	}
	period, known := (*e)[s.Log]
	if !known {
		period[0] = s.Start
	}
	if period[1] = s.End; running {
		period[1] = math.MaxInt64
	}
	(*e)[s.Log] = period
}

func (e erasedPeriods) overlap(p *chain.Part) bool {
	for _, period := range e {
		if p.From <= period[1] && period[0] <= p.Until {
			return true
		}
	}
	return false
}
