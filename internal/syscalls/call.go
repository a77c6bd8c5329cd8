package syscalls

import (
	"fmt"
	"strings"

	"github.com/reprise-faas/reprise/internal/syscalls/internal/table"
)

// Name returns the name of a call, or one like "syscall_999" if it has none.
func Name(number uint32) string {
	if name := table.Lookup(number).Name; name != "" {
		return name
	}
	return fmt.Sprint("syscall_", number)
}

// Arity returns how many arguments a call takes: the most that any variant
// takes for a call such as ioctl, and 6 for an unknown call.
func Arity(number uint32) int {
	return len(table.Lookup(number).Args)
}

// Call is one system call, with as much of its memory as is known.
type Call struct {
	Number   uint32
	Args     [6]uint64
	Result   int64
	Returned bool // whether Result is valid

	// Before gives the bytes noted at entry from exactly addr, and After the
	// bytes that the call wrote from there. For an iovec array or a message
	// header they give the first bytes of the data instead. Either may be nil,
	// and what they return is not trusted.
	Before, After func(addr uint64) []byte
}

// Arguments returns what strace prints between the parentheses. Memory that
// is not known is shown as its address. The text is printable ASCII.
func (c Call) Arguments() string {
	p := newPrinter(c)
	args := make([]string, p.shownArguments())
	for i := range args {
		args[i] = p.argument(i)
	}
	return strings.Join(args, ", ")
}

// Outcome returns what strace prints after the equals sign.
func (c Call) Outcome() string {
	switch {
	case !c.Returned:
		return "?"
	case -maxErrno <= c.Result && c.Result < 0:
		return failure(-c.Result)
	}
	p := newPrinter(c)
	result := uint64(c.Result)
	text := p.value(p.spec.Result, result)
	if f := p.spec.Result; result != 0 && f == table.AsFDFlags || f == table.AsOpenFlags {
		return fmt.Sprintf("%s (flags %s)", hex(result), text)
	}
	if updates := p.updates(); updates != "" {
		return fmt.Sprintf("%s (%s)", text, updates)
	}
	return text
}

// A printer is a call together with its row, or that of its variant.
type printer struct {
	Call
	spec    table.Spec
	variant string // the selector's name, if it has one
}

func newPrinter(c Call) *printer {
	p := &printer{Call: c, spec: *table.Lookup(c.Number)}
	if variant, ok := p.spec.Variants[uint32(c.Args[p.spec.Operand])]; ok {
		p.spec, p.variant = variant, variant.Name
	}
	return p
}

// shownArguments leaves out the last arguments where the earlier ones tell the
// kernel to ignore them: their registers hold leftovers.
func (p *printer) shownArguments() int {
	const (
		createsFile = 0x40 | 0x400000 // O_CREAT, __O_TMPFILE
		mremapFixed = 2
	)
	n := len(p.spec.Args)
	switch {
	case p.spec.Name == "futex":
		return futexArity(uint32(p.Args[1]))
	case p.spec.Name == "mremap" && p.Args[3]&mremapFixed == 0,
		n > 0 && p.spec.Args[n-1].Format == table.AsCreationMode && p.Args[n-2]&createsFile == 0:
		return n - 1
	}
	return n
}

func (p *printer) argument(i int) string {
	arg, v := p.spec.Args[i], p.Args[i]
	if arg.Kind == table.Value && !p.isSocklen(i) {
		return p.value(arg.Format, v)
	}
	if text := p.pointee(i); text != "" {
		return text
	}
	return pointer(v)
}

// updates describes what a successful call left in the inputs it overwrites.
func (p *printer) updates() string {
	var parts []string
	for i, arg := range p.spec.Args {
		if arg.Updated == "" && arg.Format != table.AsPollFD {
			continue
		}
		if p.Result == 0 {
			return "Timeout"
		}
		switch written := p.read(p.After, i); {
		case len(written) == 0:
		case arg.Format == table.AsPollFD:
			parts = append(parts, readyFDs(written))
		default:
			if text := p.decode(i, written); text != "" && text != "[]" {
				parts = append(parts, arg.Updated+" "+text)
			}
		}
	}
	return strings.Join(parts, ", ")
}
