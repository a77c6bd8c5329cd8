package latency

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/fit"
	"github.com/reprise-faas/reprise/replay/internal/inputs"
	"github.com/reprise-faas/reprise/replay/internal/stage"
)

// surveyedPerUsed is how many requests are read for each call that is then used.
const surveyedPerUsed = 8

// A call is one that may go into an interface.
type call struct {
	stage.Target
	inputs inputs.Set
	queued time.Duration
	count  uint64 // of what the metric counts; 0 until it has been replayed
}

func (c *call) sample(o Options) fit.Sample {
	s := fit.Sample{Inputs: maps.Clone(c.inputs), Cost: float64(c.count)}
	if o.Metric == Time {
		// A queue comes of this deployment's load. A cold start would be there in any.
		took := c.Invocation.Duration
		if o.Form == Deployment || c.Earlier == 0 {
			took += c.queued
		}
		s.Cost = max(took, time.Microsecond).Seconds() * 1000
	}
	maps.DeleteFunc(s.Inputs, func(name string, _ any) bool {
		return o.Form == Deployment && inputs.IsVariable(name) || o.Metric != Time && name == inputs.UpstreamTime
	})
	return s
}

// measured returns at least some calls with their costs. Those that are alike follow one another.
func measured(ctx context.Context, source Source, o Options, least int) ([]*call, error) {
	whole := slices.DeleteFunc(slices.Clone(source.Calls), func(inv *recording.Invocation) bool { return inv.Status == 0 })
	if alone := solitary(source.Calls, whole); o.Metric != Time && len(alone) < len(whole) {
		if len(alone) >= max(least, min(o.Calls, len(whole))/4) {
			source.Remark(fmt.Sprintf("%d calls are left out, as their process was serving others too", len(whole)-len(alone)))
			whole = alone
		} else {
			source.Remark("most calls shared their process with others, whose work is counted as theirs; for exact figures, send some one at a time")
		}
	}
	calls, err := survey(ctx, source, shuffled(whole, min(surveyedPerUsed*o.Calls, maxCalls)))
	if calls = varied(calls, o.Calls); err == nil && o.Metric != Time && len(calls) >= least {
		calls, err = count(ctx, source, calls, o.Metric)
	}
	if err == nil && len(calls) < least {
		err = fmt.Errorf("%s has %d calls that were answered and can be measured, and this takes at least %d; "+
			"call it some more, with inputs of several sizes", source.Function, len(calls), least)
	}
	return calls, err
}

// solitary returns those of some calls during which their process had no other of all.
func solitary(all, some []*recording.Invocation) []*recording.Invocation {
	type process struct {
		recording [16]byte
		log       uint32
	}
	latest, shared := map[process]*recording.Invocation{}, map[*recording.Invocation]bool{}
	end := func(inv *recording.Invocation) time.Time { return inv.Started.Add(inv.Duration) }
	for _, inv := range all {
		p := process{inv.Recording, inv.Log}
		before := latest[p]
		// The next request may be read before the write that has ended a response is seen to return.
		if before != nil && inv.Request.First < cmp.Or(before.Response.Last, before.LastEvent) && end(before).Sub(inv.Started) > min(before.Duration, inv.Duration)/20 {
			shared[before], shared[inv] = true, true
		}
		if before == nil || end(inv).After(end(before)) {
			latest[p] = inv
		}
	}
	return slices.DeleteFunc(slices.Clone(some), func(inv *recording.Invocation) bool { return shared[inv] })
}

// shuffled returns up to some of the calls, in an order that is the same each time.
func shuffled(all []*recording.Invocation, most int) []*recording.Invocation {
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all[:min(len(all), most)]
}

// survey reads the calls' requests.
func survey(ctx context.Context, source Source, all []*recording.Invocation) (calls []*call, err error) {
	progress := stage.Progress(source.Remark, "reading requests")
	var failure error
	for i, inv := range all {
		t, err := source.Open(inv)
		if progress(float64(i) / float64(len(all))); ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			failure = err
			continue
		}
		report := t.Report()
		calls = append(calls, &call{Target: t, inputs: inputs.OfCall(report, t.Earlier), queued: stage.Queued(report)})
	}
	if failure != nil {
		source.Remark(fmt.Sprintf("%d calls are left out, the last because: %v", len(all)-len(calls), failure))
	}
	return calls, nil
}

// kindsOf sorts calls by their status, their fields, the values of those that have few, and the size of their
// numbers. Cost is no part of it, or slow calls would be favoured.
func kindsOf(calls []*call) map[string][]*call {
	const few = 12
	values := map[string]map[any]bool{}
	for _, c := range calls {
		for name, value := range c.inputs {
			if values[name] == nil {
				values[name] = map[any]bool{}
			}
			values[name][value] = true
		}
	}
	kinds := map[string][]*call{}
	for _, c := range calls {
		kind, size := fmt.Sprint(c.Invocation.Status), 0.0
		for _, name := range slices.Sorted(maps.Keys(c.inputs)) {
			number, isNumber := c.inputs[name].(float64)
			if kind += " " + name; !isNumber && len(values[name]) <= few {
				kind += fmt.Sprint("=", c.inputs[name])
			} else if name != inputs.UpstreamTime && !inputs.IsOrdinal(name) {
				size += math.Log2(1 + math.Abs(number))
			}
		}
		kind = fmt.Sprintf("%s %04.0f", kind, size)
		kinds[kind] = append(kinds[kind], c)
	}
	return kinds
}

// varied takes calls from each kind in turn, so that a rare kind is not missed.
func varied(calls []*call, most int) (taken []*call) {
	kinds := kindsOf(calls)
	order, quota := slices.Sorted(maps.Keys(kinds)), map[string]int{}
	turns := rand.New(rand.NewPCG(1, 1)).Perm(len(order)) // there may be more kinds than places
	for left := min(most, len(calls)); left > 0; {
		for _, i := range turns {
			if kind := order[i]; left > 0 && quota[kind] < len(kinds[kind]) {
				quota[kind]++
				left--
			}
		}
	}
	for _, kind := range order {
		taken = append(taken, kinds[kind][:quota[kind]]...)
	}
	return taken
}
