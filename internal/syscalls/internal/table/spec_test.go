package table

import (
	"iter"
	"slices"
	"testing"
)

// allSpecs yields every call and variant, with a name for messages.
func allSpecs() iter.Seq2[string, Spec] {
	return func(yield func(string, Spec) bool) {
		for _, call := range Calls {
			if call.Support != Unknown && !yield(call.Name, call) {
				return
			}
			for _, variant := range call.Variants {
				if !yield(call.Name+" "+variant.Name, variant) {
					return
				}
			}
		}
	}
}

func TestRowsAreConsistent(t *testing.T) {
	for name, spec := range allSpecs() {
		if len(spec.Args) > 6 {
			t.Errorf("%s has %d arguments", name, len(spec.Args))
		}
		if (spec.Support == Refused || spec.Support == Gap) && spec.Note == "" {
			t.Errorf("%s is not recorded, and does not say why", name)
		}
		if spec.Waits == OnFD && spec.Args[0] != fd {
			t.Errorf("%s waits on something that is no descriptor", name)
		}
		if spec.Waits == UnlessZero && spec.Args[spec.Operand] != integer {
			t.Errorf("%s has a timeout that is no int", name)
		}
	}
}

func TestCountsNameALength(t *testing.T) {
	for name, spec := range allSpecs() {
		for i, arg := range spec.Args {
			if !arg.Kind.Counted() {
				continue
			}
			lengths := []Arg{integer, unsigned, size}
			if arg.Kind == OutSocklen {
				lengths = []Arg{pointer}
			}
			if int(arg.Count) >= len(spec.Args) || !slices.Contains(lengths, spec.Args[arg.Count]) {
				t.Errorf("%s: argument %d is counted by argument %d, which is no length", name, i, arg.Count)
			}
		}
	}
}
