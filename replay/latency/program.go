package latency

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/replay/internal/fit"
	"github.com/reprise-faas/reprise/replay/internal/inputs"
)

// program returns the interface in Python. Whatever comes from calls is in it only as a name or a literal.
func (in *Interface) program(tree *fit.Tree) string {
	var b strings.Builder
	names, body := namesIn(tree), statements(tree, "    ")
	what := map[string]string{Instructions: "instructions", Memory: "memory operations", Time: "milliseconds"}[in.Metric]
	fmt.Fprintf(&b, "# %s: the %s of one call, at percentile %v. The %s form, at a resolution of %.3g%%.\n",
		printable.Text(in.Function), what, in.Percentile, in.Form, 100*in.Resolution)
	if in.Percentile == 50 {
		fmt.Fprintf(&b, "# Fitted to %d calls. On %d others, the mean error is %.1f%% and the worst %.1f%%.\n", in.Fitted, in.Unseen, 100*in.MeanError, 100*in.WorstError)
	} else {
		fmt.Fprintf(&b, "# Fitted to %d calls. Of %d others, %.0f%% cost no more than it says.\n", in.Fitted, in.Unseen, 100*in.Covered)
	}
	if in.NovelError != nil {
		fmt.Fprintf(&b, "# Those repeat the same requests. For one that it has not seen, expect %.1f%%.\n", 100**in.NovelError)
	}
	if seen := fit.Ranges(tree.Samples, names); seen != "" {
		fmt.Fprintf(&b, "# It has seen only %s.\n", seen)
	}
	if strings.Contains(body, "log2(") {
		fmt.Fprintln(&b, "from math import log2")
	}
	var parameters []string
	for _, name := range names {
		parameters = append(parameters, parameter(tree, name))
	}
	fmt.Fprintf(&b, "\n\ndef latency(%s) -> float:\n%s", strings.Join(append(parameters, "**_: object"), ", "), body)
	fmt.Fprint(&b, `

if __name__ == "__main__":  # it takes the inputs as one JSON object
    import json, sys
    print(latency(**json.loads("".join(sys.argv[1:]) or "{}")))
`)
	return b.String()
}

func statements(t *fit.Tree, indent string) string {
	if t.Yes == nil {
		note := strings.TrimSuffix(fmt.Sprintf("%d seen, %s", len(t.Samples), fit.Ranges(t.Samples, t.Formula.Names())), ", ")
		return fmt.Sprintf("%sreturn %s  # %s\n", indent, t.Formula, note)
	}
	return fmt.Sprintf("%sif %s:\n%s%s", indent, t.Test, statements(t.Yes, indent+"    "), statements(t.No, indent))
}

// namesIn lists the inputs that are used, with the request's before the variables.
func namesIn(tree *fit.Tree) (names []string) {
	for t := range tree.All() {
		if t.Yes == nil {
			names = append(names, t.Formula.Names()...)
		} else {
			names = append(names, t.Test.Name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	return append(slices.DeleteFunc(slices.Clone(names), inputs.IsVariable), slices.DeleteFunc(names, func(name string) bool { return !inputs.IsVariable(name) })...)
}

// parameter has for its default what stands for a field that is absent, or the median of a variable.
func parameter(tree *fit.Tree, name string) string {
	var numbers []float64
	var example any
	for _, s := range tree.Samples {
		if number, ok := s.Inputs[name].(float64); ok {
			numbers = append(numbers, number)
		} else if s.Inputs[name] != nil {
			example = s.Inputs[name]
		}
	}
	kind, absent := "float", "0"
	switch example.(type) {
	case string:
		kind, absent = "str", `""`
	case bool:
		kind, absent = "bool", "False"
	}
	if example != nil && len(numbers) > 0 {
		kind, absent = kind+" | float", "0"
	} else if len(numbers) > 0 && inputs.IsVariable(name) {
		slices.Sort(numbers)
		absent = fit.Literal(numbers[len(numbers)/2])
	}
	for t := range tree.All() {
		if t.Yes != nil && t.Test.Name == name && t.Test.Value == nil {
			return fmt.Sprintf("%s: \"%s | None\" = None", name, kind)
		}
	}
	if strings.Contains(kind, "|") {
		kind = `"` + kind + `"`
	}
	return fmt.Sprintf("%s: %s = %s", name, kind, absent)
}
