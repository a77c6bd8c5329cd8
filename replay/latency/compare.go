package latency

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/replay/internal/fit"
	"github.com/reprise-faas/reprise/replay/internal/inputs"
	"github.com/reprise-faas/reprise/replay/internal/stage"
)

// UsualThreshold is by how much a class of inputs has to cost more, to count as slower.
const UsualThreshold = 0.05

// A Sample is one call, as it goes into an interface.
type Sample struct {
	ID     uuid.UUID  `json:"id"`
	Status int        `json:"status"`
	Inputs inputs.Set `json:"inputs"`
	Cost   float64    `json:"cost"`
}

// Measure returns the calls that Derive would use.
func Measure(ctx context.Context, source Source, o Options) (samples []Sample, err error) {
	defer stage.Guard(ctx, &err)
	if err := o.Check(); err != nil {
		return nil, err
	}
	o = o.withDefaults()
	calls, err := measured(ctx, source, o, 1)
	for _, c := range calls {
		s := c.sample(o)
		samples = append(samples, Sample{c.Invocation.ID, c.Invocation.Status, s.Inputs, s.Cost})
	}
	return samples, err
}

// A Pair is a recorded call, and the same call to a new version.
type Pair struct{ Old, New Sample }

// A Comparison says how a new version's cost differs, for each class of inputs in which it differs alike.
type Comparison struct {
	Function  string   `json:"function"`
	Metric    string   `json:"metric"`
	Threshold float64  `json:"threshold"`
	Slower    bool     `json:"slower"`  // in some class
	LeftOut   int      `json:"leftOut"` // calls that could not be compared
	Changes   []Change `json:"classes"`
}

// A Change is that of one class. Its figures are medians.
type Change struct {
	Conditions []string `json:"conditions"` // in Python
	Calls      int      `json:"calls"`
	Old        float64  `json:"old"`
	Ratio      float64  `json:"ratio"`
	Slower     bool     `json:"slower"`
}

// Compare takes at least one pair. It finds its own classes, as a change may set apart inputs that used to cost alike.
func Compare(function string, pairs []Pair, o Options, threshold float64) *Comparison {
	o = o.withDefaults()
	var samples []fit.Sample
	for _, p := range pairs {
		s := fit.Sample{Inputs: maps.Clone(p.Old.Inputs), Cost: p.New.Cost / p.Old.Cost}
		// How warm a replica was says nothing of a version.
		delete(s.Inputs, inputs.EarlierCalls)
		delete(s.Inputs, inputs.ColdStart)
		samples = append(samples, s)
	}
	fitting := o.fitting()
	fitting.Constant, fitting.Resolution = true, min(o.Resolution, threshold)
	tree, c := fit.Fit(samples, fitting), &Comparison{Function: function, Metric: o.Metric, Threshold: threshold}
	for _, class := range tree.Classes() {
		var ratios, costs []float64
		for i, s := range samples {
			if tree.Leaf(s.Inputs) == class.Tree {
				ratios, costs = append(ratios, s.Cost), append(costs, pairs[i].Old.Cost)
			}
		}
		change := Change{append([]string{}, class.Conditions...), len(ratios), fit.Quantile(costs, 0.5), fit.Quantile(ratios, 0.5), false}
		// A collector or a compiler that runs at other times makes some calls dearer, and others cheaper.
		change.Slower = change.Ratio > 1+threshold && fit.Quantile(ratios, 0.25) > 1
		c.Changes, c.Slower = append(c.Changes, change), c.Slower || change.Slower
	}
	slices.SortStableFunc(c.Changes, func(a, b Change) int { return cmp.Compare(b.Ratio, a.Ratio) })
	return c
}

// Text returns it as it is shown on a terminal.
func (c *Comparison) Text() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "CHANGE\t\tCALLS\t%s BEFORE\tINPUTS\n", strings.ToUpper(c.Metric))
	for _, each := range c.Changes {
		fmt.Fprintf(w, "%+.1f%%\t%s\t%d\t%.0f\t%s\n", 100*(each.Ratio-1), map[bool]string{true: "SLOWER"}[each.Slower], each.Calls, each.Old,
			cmp.Or(strings.Join(each.Conditions, " and "), "all"))
	}
	_ = w.Flush() // into memory
	return b.String()
}
