package trace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/replay/internal/calls"
)

// How much a summary lists.
const (
	mostFindings, mostOwn, mostOthers = 8, 6, 6
	leastShare                        = 0.005
)

func (s *story) summary() *Summary {
	sum := &Summary{Function: s.name, Duration: s.ended - s.arrived, Kinds: map[Kind]time.Duration{}}
	if r := s.report; r != nil {
		sum.ID, sum.Function, sum.Method, sum.Path, sum.Status = r.ID.String(), r.Function, r.Method, r.Target, r.Status
	}
	for _, n := range s.Nodes {
		sum.Instructions, sum.Entries = sum.Instructions+n.Instructions, sum.Entries+n.Calls
	}
	for f, spent := range s.findings {
		if f.Duration = spent; spent > 0 {
			sum.Kinds[f.Kind] += spent
			sum.Findings = append(sum.Findings, f)
		}
	}
	slices.SortFunc(sum.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(b.Duration, a.Duration), cmp.Compare(a.String(), b.String()))
	})
	sum.Findings = slices.DeleteFunc(sum.Findings[:min(len(sum.Findings), mostFindings)], func(f Finding) bool {
		return float64(f.Duration) < leastShare*float64(sum.Duration)
	})
	sum.Functions, sum.Cause = costs(s.Tree, sum.Duration), s.cause(sum)
	return sum
}

// cause names the largest finding. A wait goes before computation that is not much larger, since the call
// would have had to compute anyway.
func (s *story) cause(sum *Summary) string {
	if len(sum.Findings) == 0 {
		return "none; it took no time that was measured"
	}
	f := sum.Findings[0]
	if len(sum.Findings) > 1 && f.Kind == Computation && sum.Findings[1].Duration >= sum.Duration/4 {
		f = sum.Findings[1]
	}
	text := fmt.Sprintf("%s of %s went to %s", formatTime(f.Duration), formatTime(sum.Duration), f)
	if node, share := s.hottest(); f.Kind == Computation && node != 0 {
		text += fmt.Sprintf(", about %.0f%% of it in %s", 100*share, label(s.At(node)))
	}
	return text
}

// hottest returns a node of the function that computes most. Libraries count as the user's code that calls them.
func (s *story) hottest() (hottest int32, share float64) {
	var whole time.Duration
	payers, paid := make([]int32, len(s.Nodes)), make([]time.Duration, len(s.Functions))
	for i, n := range s.Nodes {
		f, above := &s.Functions[n.Function], s.At(payers[n.Parent])
		if payers[i] = int32(i); !f.Own && (above.Own || above.Language.IsScript() && !f.Language.IsScript()) {
			payers[i] = payers[n.Parent]
		}
		if payer := s.Nodes[payers[i]].Function; f.Language != calls.Wait {
			whole += n.Time
			if paid[payer] += n.Time; paid[payer] > paid[s.Nodes[hottest].Function] {
				hottest = payers[i]
			}
		}
	}
	return hottest, float64(paid[s.Nodes[hottest].Function]) / float64(max(whole, 1))
}

// totals returns the time of each node with all below it.
func totals(t *calls.Tree, withWaits bool) []time.Duration {
	all := make([]time.Duration, len(t.Nodes))
	for i, n := range slices.Backward(t.Nodes) {
		if withWaits || t.Functions[n.Function].Language != calls.Wait {
			all[i] += n.Time
		}
		if i > 0 {
			all[n.Parent] += all[i]
		}
	}
	return all
}

func children(t *calls.Tree) [][]int32 {
	all := make([][]int32, len(t.Nodes))
	for i, n := range t.Nodes[1:] {
		all[n.Parent] = append(all[n.Parent], int32(i+1))
	}
	return all
}

// costs lists the user's functions by their total time, and then others by their own.
func costs(t *calls.Tree, whole time.Duration) (listed []Cost) {
	all, total, below, open := make([]Cost, len(t.Functions)), totals(t, false), children(t), make([]int, len(t.Functions))
	var visit func(node int32)
	visit = func(node int32) {
		n := &t.Nodes[node]
		c := &all[n.Function]
		c.Function, c.Calls, c.Instructions, c.Self = t.Functions[n.Function], c.Calls+n.Calls, c.Instructions+n.Instructions, c.Self+n.Time
		if open[n.Function]++; open[n.Function] == 1 { // a recursion counts once
			c.Total += total[node]
		}
		for _, child := range below[node] {
			visit(child)
		}
		open[n.Function]--
	}
	visit(0)
	pick := func(own bool, most int, by func(Cost) time.Duration) []Cost {
		some := slices.DeleteFunc(slices.Clone(all[1:]), func(c Cost) bool {
			return c.Own != own || c.Language == calls.Wait || by(c) == 0 || !own && float64(by(c)) < leastShare*float64(whole)
		})
		slices.SortStableFunc(some, func(a, b Cost) int { return cmp.Compare(by(b), by(a)) })
		return some[:min(len(some), most)]
	}
	return append(pick(true, mostOwn, func(c Cost) time.Duration { return c.Total }),
		pick(false, mostOthers, func(c Cost) time.Duration { return c.Self })...)
}

func (f Finding) String() string {
	switch f.Kind {
	case Computation:
		return "computation"
	case SystemCall:
		return f.What + f.place()
	case Queueing:
		return "queueing " + f.What
	case ColdStart:
		return "a cold start: waiting for " + f.What
	case RunQueue:
		return "the run queue: waiting for " + f.What
	}
	if h := f.Holder; h != (Activity{}) {
		return fmt.Sprintf("a lock%s, while its holder, %s, %s%s", f.place(), h.Lane, h.What, Activity{Where: h.Where}.place())
	}
	return strings.TrimSuffix("a lock"+f.place()+", "+f.What, ", ")
}

func (a Activity) place() (text string) {
	if a.Where != "" {
		text = " in " + a.Where
	}
	if a.Lane != "" {
		text += " on " + a.Lane
	}
	return text
}

func formatTime(d time.Duration) string {
	switch {
	case d >= 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d >= 10*time.Millisecond:
		return fmt.Sprintf("%.1f ms", float64(d)/1e6)
	}
	return fmt.Sprintf("%.3f ms", float64(d)/1e6)
}

func (s *Summary) title() string {
	if s.Among > 0 {
		return fmt.Sprintf("%s: the mean of %d calls, from %d that were traced", s.Function, s.Among, len(s.Picked))
	}
	return strings.Join(strings.Fields(strings.Join([]string{s.ID, s.Function, s.Method, s.Path}, " ")), " ")
}

// Text returns the summary as it is shown on a terminal.
func (s *Summary) Text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s\n%s, %d instructions, %d function entries\n\nCause: %s.\n\n",
		printable.Code(s.title()), formatTime(s.Duration), s.Instructions, s.Entries, printable.Code(s.Cause))
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', tabwriter.AlignRight)
	row := func(spent time.Duration, text string) {
		fmt.Fprintf(w, "%s\t%.0f%%\t  %s\n", formatTime(spent), 100*float64(spent)/float64(max(s.Duration, 1)), cell(text))
	}
	for _, kind := range []Kind{Queueing, ColdStart, Computation, SystemCall, Lock, RunQueue} {
		if spent := s.Kinds[kind]; spent >= time.Microsecond {
			row(spent, string(kind))
		}
		for _, f := range s.Findings {
			if f.Kind == kind && kind != Computation && kind != Queueing {
				row(f.Duration, "  "+f.String())
			}
		}
	}
	if len(s.Functions) > 0 {
		fmt.Fprint(w, "\nTOTAL\tSELF\tCALLS\t  FUNCTION (~: estimated from instructions)\n")
	}
	for _, c := range s.Functions {
		fmt.Fprintf(w, "~%s\t~%s\t%d\t  %s\n", formatTime(c.Total), formatTime(c.Self), c.Calls, cell(label(&c.Function)))
	}
	if len(s.Picked) > 0 {
		fmt.Fprint(w, "\nTOOK\tSTANDS FOR\t  CALL\n")
	}
	for _, p := range s.Picked {
		fmt.Fprintf(w, "%s\t%d\t  %s (%s)\n\t\t    %s\n", formatTime(p.Duration), p.Stands, p.ID, cell(p.Reason), cell(p.Cause))
	}
	_ = w.Flush() // into memory
	return b.String()
}

func cell(text string) string { return strings.ReplaceAll(printable.Code(text), "\t", " ") }
