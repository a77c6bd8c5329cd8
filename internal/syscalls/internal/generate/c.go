package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/syscalls/internal/table"
)

// The stub defines these enumerators; naming them leaves it free to number them.
var (
	cSupport = map[table.Support]string{
		table.Recorded: "CALL_RECORDED",
		table.Refused:  "CALL_REFUSED",
		table.Gap:      "CALL_GAP",
		table.Varies:   "CALL_VARIES",
	}
	cWaits = map[table.Waits]string{
		table.Never:      "WAITS_NEVER",
		table.OnFD:       "WAITS_ON_FD",
		table.UnlessZero: "WAITS_UNLESS_ZERO",
		table.Maybe:      "WAITS_MAYBE",
	}
	cKinds = map[table.Kind]string{
		table.Value:       "ARG_VALUE",
		table.String:      "ARG_STRING",
		table.In:          "ARG_IN",
		table.InSized:     "ARG_IN_SIZED",
		table.Send:        "ARG_SEND",
		table.SendIOV:     "ARG_SEND_IOV",
		table.SendMsg:     "ARG_SEND_MSG",
		table.SendMmsg:    "ARG_SEND_MMSG",
		table.Out:         "ARG_OUT",
		table.OutArray:    "ARG_OUT_ARRAY",
		table.OutResult:   "ARG_OUT_RESULT",
		table.OutSocklen:  "ARG_OUT_SOCKLEN",
		table.OutBits:     "ARG_OUT_BITS",
		table.OutPages:    "ARG_OUT_PAGES",
		table.OutMessage:  "ARG_OUT_MESSAGE",
		table.ReceiveIOV:  "ARG_RECEIVE_IOV",
		table.ReceiveMsg:  "ARG_RECEIVE_MSG",
		table.ReceiveMmsg: "ARG_RECEIVE_MMSG",
		table.Sigmask:     "ARG_SIGMASK",
		table.SigmaskPair: "ARG_SIGMASK_PAIR",
	}
)

// cTable returns the definitions of call_specs and call_variants.
func cTable() string {
	var specs, variants strings.Builder
	for number, call := range table.Calls {
		if call.Support == table.Unknown {
			continue
		}
		fmt.Fprintf(&specs, "    [%d] = %s, // %s\n", number, cSpec(call), call.Name)
		for _, selector := range slices.Sorted(maps.Keys(call.Variants)) {
			variant := call.Variants[selector]
			fmt.Fprintf(&variants, "    {%d, %#x, %s}, // %s %s\n", number, selector, cSpec(variant), call.Name, variant.Name)
		}
	}
	return fmt.Sprintf(`// %s
// clang-format off

// By number: {support, waits, operand, arity, kinds, {[argument] = {kind, count, size}}}.
// An argument that is left out is ARG_VALUE.
static const struct call_spec call_specs[] = {
%s};

// Sorted by number, then selector.
static const struct call_variant call_variants[] = {
%s};
`, generatedBy, &specs, &variants)
}

func cSpec(s table.Spec) string {
	var args, kinds []string
	for i, arg := range s.Args {
		if arg.Kind != table.Value {
			args = append(args, fmt.Sprintf("[%d] = {%s, %d, %d}", i, cKinds[arg.Kind], arg.Count, arg.Size))
			kinds = append(kinds, "KIND("+cKinds[arg.Kind]+")")
		}
	}
	if args == nil {
		args, kinds = []string{"{0}"}, []string{"0"} // C has no empty initialiser before C23.
	}
	return fmt.Sprintf("{%s, %s, %d, %d, %s, {%s}}",
		cSupport[s.Support], cWaits[s.Waits], s.Operand, len(s.Args),
		strings.Join(slices.Compact(kinds), " | "), strings.Join(args, ", "))
}
