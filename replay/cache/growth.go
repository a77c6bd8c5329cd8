package cache

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/replay/internal/fit"
	"github.com/reprise-faas/reprise/replay/internal/inputs"
)

// leastForGrowth is how many calls it takes to tell a law from chance.
const leastForGrowth = 4

// A Growth is a footprint as a function of inputs.
type Growth struct {
	Calls int   `json:"calls"`
	Code  []Law `json:"codeLines"`
	Data  []Law `json:"dataLines"`
}

// A Law holds for one class of inputs. Its conditions and its formula are in Python.
type Law struct {
	Conditions []string `json:"conditions,omitempty"`
	Formula    string   `json:"formula"`
	Seen       string   `json:"seen,omitempty"` // the range of its inputs
	WorstError float64  `json:"worstError"`     // among the calls that it was fitted to
}

// Grow returns nil for too few reports.
func Grow(reports []*Report) *Growth {
	if len(reports) < leastForGrowth || reports[0].Footprint == nil {
		return nil
	}
	return &Growth{
		len(reports),
		laws(reports, func(f *Footprint) uint64 { return f.Code }), laws(reports, func(f *Footprint) uint64 { return f.Data }),
	}
}

func laws(reports []*Report, lines func(*Footprint) uint64) (all []Law) {
	var samples []fit.Sample
	for _, r := range reports {
		delete(r.Inputs, inputs.UpstreamTime)
		samples = append(samples, fit.Sample{Inputs: r.Inputs, Cost: float64(max(lines(r.Footprint), 1))})
	}
	tree := fit.Fit(samples, fit.Options{Resolution: 0.02, MaxClasses: 4, Doubted: inputs.IsIndirect, Ordinal: inputs.IsOrdinal})
	for _, c := range tree.Classes() {
		law := Law{Conditions: c.Conditions, Formula: c.Formula.Scaled(1).String(), Seen: fit.Ranges(c.Samples, c.Formula.Names())}
		for _, s := range c.Samples {
			ratio := c.Formula.At(s.Inputs) / s.Cost
			law.WorstError = max(law.WorstError, ratio-1, 1-ratio)
		}
		all = append(all, law)
	}
	return all
}

// Text returns it as it is shown on a terminal.
func (g *Growth) Text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Footprint, as fitted to these %d calls:\n", g.Calls)
	for i, law := range slices.Concat(g.Data, g.Code) {
		kind := "data"
		if i >= len(g.Data) {
			kind = "code"
		}
		fmt.Fprintf(&b, "  %s lines = %s", kind, law.Formula)
		if len(law.Conditions) > 0 {
			fmt.Fprint(&b, " if ", strings.Join(law.Conditions, " and "))
		}
		fmt.Fprintf(&b, "  (within %.1f%%%s)\n", 100*law.WorstError, strings.TrimSuffix(", for "+law.Seen, ", for "))
	}
	return b.String()
}
