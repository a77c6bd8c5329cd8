// Package latency derives a function's latency interface: a short program that takes its inputs, and returns its cost.
//
// The idea is LINX's (Iyer, 2023), which finds every path by symbolic execution. That cannot cover an
// interpreter, so here the classes and formulas are fitted to recorded calls. An interface therefore speaks only
// for what was seen, and says what that was. A quarter of the calls are kept from the fit, and give its error.
//
// docs/latency.md is the manual.
package latency

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/reprise-faas/reprise/replay/internal/fit"
	"github.com/reprise-faas/reprise/replay/internal/inputs"
	"github.com/reprise-faas/reprise/replay/internal/stage"
)

// A Source is the calls of one function.
type Source = stage.Source

// The metrics.
const (
	Instructions = "instructions"
	Memory       = "memory" // operations
	Time         = "time"   // in milliseconds
)

// The forms.
const (
	General    = "general"    // with the latency-critical variables
	Deployment = "deployment" // with those as they have been here
)

// The defaults and limits of Options.
const (
	UsualResolution                = 0.02
	usualReplayed, usualTimed      = 80, 600
	leastCalls, maxCalls           = 8, 2000
	usualClasses, mostClasses      = 8, 32
	keptBackOneIn, leastForOwnTail = 4, 20
)

// Options say what an interface is to be like. Each has a default.
type Options struct {
	Metric     string  `query:"metric" doc:"instructions, which is the default, memory (operations) or time."`
	Form       string  `query:"form" doc:"general, which is the default, or deployment."`
	Percentile float64 `query:"percentile" doc:"Of the calls of a class, between 0 and 100: 50 by default."`
	Resolution float64 `query:"resolution" doc:"The smallest difference in cost to express, as a share: 0.02 by default."`
	Calls      int     `query:"calls" doc:"The most calls to use: 80 by default, or 600 for time."`
}

// Check refuses what makes no sense.
func (o Options) Check() error {
	switch {
	case !slices.Contains([]string{"", Instructions, Memory, Time}, o.Metric):
		return fmt.Errorf("there is no metric %.40q: choose instructions, memory or time", o.Metric)
	case !slices.Contains([]string{"", General, Deployment}, o.Form):
		return fmt.Errorf("there is no form %.40q: choose general or deployment", o.Form)
	case !(o.Percentile == 0 || o.Percentile >= 1 && o.Percentile <= 100):
		return fmt.Errorf("the percentile is %v, and must be from 1 to 100, as 50 and 99.9 are", o.Percentile)
	case !(o.Resolution >= 0 && o.Resolution <= 10):
		return fmt.Errorf("the resolution is %v, and must be a share up to 1000%%, as 5%% and 0.05 are", o.Resolution)
	case o.Calls != 0 && (o.Calls < leastCalls || o.Calls > maxCalls):
		return fmt.Errorf("from %d to %d calls can be used", leastCalls, maxCalls)
	}
	return nil
}

func (o Options) withDefaults() Options {
	o.Metric, o.Form = cmp.Or(o.Metric, Instructions), cmp.Or(o.Form, General)
	o.Percentile, o.Resolution = cmp.Or(o.Percentile, 50), cmp.Or(o.Resolution, UsualResolution)
	if o.Metric == Time {
		o.Calls = cmp.Or(o.Calls, usualTimed)
	}
	o.Calls = cmp.Or(o.Calls, usualReplayed)
	return o
}

// An Interface is the program, and what is known of it.
type Interface struct {
	Function   string  `json:"function"`
	Metric     string  `json:"metric"`
	Form       string  `json:"form"`
	Percentile float64 `json:"percentile"`
	Resolution float64 `json:"resolution"`
	Program    string  `json:"program"`
	Classes    []Class `json:"classes"`

	Fitted int `json:"fitted"` // calls
	Unseen int `json:"unseen"` // calls that were kept back. The rest is about those.
	// The errors are shares of the cost of single calls, and so include how much those vary.
	MeanError  float64 `json:"meanError"`
	WorstError float64 `json:"worstError"`
	Covered    float64 `json:"covered"` // the share that cost no more than was predicted
	// NovelError is for where most requests repeat. It is the mean error on those of which none like it was fitted.
	NovelError *float64 `json:"novelError,omitempty"`
}

// A Class is of inputs that cost alike. Its conditions and its formula are in Python.
type Class struct {
	Conditions []string `json:"conditions"`
	Formula    string   `json:"formula"`
	Calls      int      `json:"calls"`
	Seen       string   `json:"seen,omitempty"` // the range of its inputs
}

// Derive measures some of a function's calls, and fits an interface to them.
func Derive(ctx context.Context, source Source, o Options) (_ *Interface, err error) {
	defer stage.Guard(ctx, &err)
	if err := o.Check(); err != nil {
		return nil, err
	}
	o = o.withDefaults()
	calls, err := measured(ctx, source, o, leastCalls)
	if err != nil {
		return nil, err
	}
	var fitted, unseen []fit.Sample
	for i, c := range calls {
		if i%keptBackOneIn == keptBackOneIn-1 {
			unseen = append(unseen, c.sample(o))
		} else {
			fitted = append(fitted, c.sample(o))
		}
	}
	return derive(source.Function, fitted, unseen, o), nil
}

func (o Options) fitting() fit.Options {
	f := fit.Options{Resolution: o.Resolution, MaxClasses: usualClasses, Doubted: inputs.IsIndirect, Ordinal: inputs.IsOrdinal}
	if o.Resolution < UsualResolution {
		f.MaxClasses = mostClasses
	}
	return f
}

func derive(function string, fitted, unseen []fit.Sample, o Options) *Interface {
	in := &Interface{
		Function: function, Metric: o.Metric, Form: o.Form, Percentile: o.Percentile, Resolution: o.Resolution,
		Fitted: len(fitted), Unseen: len(unseen),
	}
	tree := o.fit(fitted)
	for _, c := range tree.Classes() {
		in.Classes = append(in.Classes, Class{append([]string{}, c.Conditions...), c.Formula.String(), len(c.Samples), fit.Ranges(c.Samples, c.Formula.Names())})
	}
	for _, s := range unseen {
		predicted, share := tree.At(s.Inputs), 1/float64(len(unseen))
		wrong := math.Abs(predicted/s.Cost - 1)
		if in.MeanError, in.WorstError = in.MeanError+share*wrong, max(in.WorstError, wrong); s.Cost <= predicted {
			in.Covered += share
		}
	}
	in.NovelError = o.novelError(slices.Concat(fitted, unseen))
	in.Program = in.program(tree)
	return in
}

// fit leaves the time of upstream calls to be added as it is. As a term like any other, it would also stand for
// whatever slows both sides alike.
func (o Options) fit(samples []fit.Sample) *fit.Tree {
	own := make([]fit.Sample, len(samples))
	for i, s := range samples {
		upstream, _ := s.Inputs[inputs.UpstreamTime].(float64)
		own[i] = fit.Sample{Inputs: maps.Clone(s.Inputs), Cost: max(s.Cost-upstream, s.Cost/100)}
		delete(own[i].Inputs, inputs.UpstreamTime)
	}
	tree := fit.Fit(own, o.fitting())
	raise(tree, o.Percentile/100)
	for i, s := range samples {
		if upstream, _ := s.Inputs[inputs.UpstreamTime].(float64); s.Inputs[inputs.UpstreamTime] != nil {
			own[i].Inputs[inputs.UpstreamTime] = upstream
			if leaf := tree.Leaf(s.Inputs); upstream > 0 && !slices.Contains(leaf.Formula.Names(), inputs.UpstreamTime) {
				leaf.Formula = leaf.Formula.Plus(inputs.UpstreamTime)
			}
		}
	}
	return tree
}

// novelError keeps back some kinds of request at a time. A call that is kept back alone is no test of a formula,
// if others that are just like it have been fitted.
func (o Options) novelError(samples []fit.Sample) *float64 {
	kinds, kindOf := map[string]int{}, make([]int, len(samples))
	for i, s := range samples {
		request := maps.Clone(s.Inputs)
		maps.DeleteFunc(request, func(name string, _ any) bool { return inputs.IsVariable(name) })
		key := fmt.Sprint(request)
		if _, known := kinds[key]; !known {
			kinds[key] = len(kinds)
		}
		kindOf[i] = kinds[key]
	}
	if o.Percentile != 50 || len(kinds) < keptBackOneIn || len(kinds) > len(samples)/2 {
		return nil
	}
	var sum float64
	for round := range keptBackOneIn {
		var fitted, novel []fit.Sample
		for i, s := range samples {
			if kindOf[i]%keptBackOneIn == round {
				novel = append(novel, s)
			} else {
				fitted = append(fitted, s)
			}
		}
		tree := o.fit(fitted)
		for _, s := range novel {
			sum += math.Abs(tree.At(s.Inputs)/s.Cost - 1)
		}
	}
	return new(sum / float64(len(samples)))
}

// raise moves each formula from the median to a quantile. A class with few calls is taken to vary as all do.
func raise(tree *fit.Tree, quantile float64) {
	ratios := func(samples []fit.Sample) (all []float64) {
		for _, s := range samples {
			all = append(all, s.Cost/max(tree.At(s.Inputs), s.Cost*1e-6))
		}
		return all
	}
	pooled := fit.Quantile(ratios(tree.Samples), quantile)
	for _, c := range tree.Classes() {
		if len(c.Samples) >= leastForOwnTail || quantile == 0.5 {
			c.Formula = c.Formula.Scaled(fit.Quantile(ratios(c.Samples), quantile))
		} else {
			c.Formula = c.Formula.Scaled(pooled)
		}
	}
}
