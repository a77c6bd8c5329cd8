package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/syscalls/internal/table"
)

const pageIntroduction = `<!-- %s -->

# System calls

What the recorder does with each system call of x86-64 Linux. To change a row, edit the table in
` + "`internal/syscalls/internal/table` and run `go generate ./internal/syscalls ./recorder/...`" + `.

| Support | Calls | Meaning |
|---|--:|---|
| recorded | %d | The call runs. Its result and the memory it writes are logged, and replay applies them. |
| refused | %d | The call does not run. It fails with ENOSYS, as on a kernel without it; a refused variant fails with EINVAL. |
| gap | %d | The call runs, but the log cannot describe its effects, so the recording has a gap. |
| varies | %d | One argument selects a variant, listed in the call's own section. |

A number or a variant that is not listed runs too, and leaves a gap unless the kernel rejects it.

**Waits** says when the call can sleep for as long as another thread or process pleases; the guest's other
threads run meanwhile. **Writes** lists the memory that the kernel may write. Arguments are numbered from 0.

## Calls

`

var supportWords = map[table.Support]string{
	table.Recorded: "recorded",
	table.Refused:  "refused",
	table.Gap:      "gap",
	table.Varies:   "varies",
}

// coveragePage returns the Markdown page that lists every call and variant.
func coveragePage() string {
	var calls, sections strings.Builder
	totals := map[table.Support]int{}
	writeHeading(&calls, "Number", "Call")
	for number, call := range table.Calls {
		if call.Support == table.Unknown {
			continue
		}
		totals[call.Support]++
		writeRow(&calls, fmt.Sprint(number), call)
		if call.Support == table.Varies {
			writeVariants(&sections, call)
		}
	}
	return fmt.Sprintf(pageIntroduction, generatedBy,
		totals[table.Recorded], totals[table.Refused], totals[table.Gap], totals[table.Varies],
	) + calls.String() + sections.String()
}

func writeVariants(b *strings.Builder, call table.Spec) {
	fmt.Fprintf(b, "\n## %s\n\n", call.Name)
	writeHeading(b, fmt.Sprint("Argument ", call.Operand), "Variant")
	for _, selector := range slices.Sorted(maps.Keys(call.Variants)) {
		writeRow(b, fmt.Sprintf("%#x", selector), call.Variants[selector])
	}
}

func writeHeading(b *strings.Builder, key, name string) {
	fmt.Fprintf(b, "| %s | %s | Support | Waits | Writes | Note |\n|--:|---|---|---|---|---|\n", key, name)
}

func writeRow(b *strings.Builder, key string, s table.Spec) {
	support := supportWords[s.Support]
	if s.Support == table.Varies {
		support = fmt.Sprintf("[%s](#%s)", support, s.Name)
	}
	var writes []string
	for i, arg := range s.Args {
		if arg.Kind.Writes() {
			writes = append(writes, fmt.Sprintf("arg%d: %s", i, extent(arg)))
		}
	}
	fmt.Fprintf(b, "| %s | `%s` | %s | %s | %s | %s |\n", key, s.Name, support, waits(s), strings.Join(writes, "; "), s.Note)
}

func waits(s table.Spec) string {
	switch s.Waits {
	case table.OnFD:
		return "if arg0 can block"
	case table.UnlessZero:
		return fmt.Sprintf("unless arg%d is 0", s.Operand)
	case table.Maybe:
		return "maybe"
	}
	return ""
}

// extent says how much the kernel may write through an argument.
func extent(a table.Arg) string {
	count := fmt.Sprint("arg", a.Count)
	elements := count + " bytes"
	if a.Size > 1 {
		elements = fmt.Sprintf("%s × %d bytes", count, a.Size)
	}
	switch a.Kind {
	case table.SendMmsg:
		return "the lengths of " + count + " messages"
	case table.OutArray:
		return elements
	case table.OutResult:
		return "up to " + elements
	case table.OutSocklen:
		return "a buffer, and its length at " + count
	case table.OutBits:
		return count + " bits"
	case table.OutPages:
		return "a byte per page of " + elements
	case table.OutMessage:
		return "a type and up to " + elements
	case table.ReceiveIOV:
		return count + " buffers"
	case table.ReceiveMsg:
		return "a message"
	case table.ReceiveMmsg:
		return "up to " + count + " messages"
	}
	return fmt.Sprintf("%d bytes", a.Size)
}
