//go:build linux && amd64

package replay

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/internal/show"
	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
)

const (
	causeInput = "an input differs from the recorded run's. Either the recording was altered, or the program " +
		"read something that is not recorded: rdtsc, rdrand or cpuid in generated code, or memory that a " +
		"process outside the recording wrote"
	causeInstruction = "this CPU lacks an instruction that the program used without asking cpuid; " +
		"replay on the model that recorded it"
	causeMemory = "the program used memory that is not recorded, such as the kernel's own vDSO or a mapping " +
		"that grows by itself; or " + causeInput
	causeEffect = "the recording was altered, or this machine limits the replay's address space or mappings"
)

// argumentRegisters are rdi, rsi, rdx, r10, r8 and r9.
var argumentRegisters = [...]int{7, 6, 2, 10, 8, 9}

// diagnose reads the log again, up to the event at which its replay failed.
func (p *process) diagnose(f *executor.Failure) error {
	log, err := p.session.recording.OpenLogAt(p.id, p.first)
	if err != nil {
		return err
	}
	defer log.Close()
	var e *recording.Event
	code := location{addr: f.Registers[recording.RIP]}
	var narrator show.Narrator
	var told show.Line
	for e == nil || log.Number() < f.Event {
		if e, err = log.Next(); err != nil {
			return fmt.Errorf("%w: %w", f, err)
		}
		code.update(e)
		told = narrator.Tell(e)
	}

	d := &Divergence{Log: p.id, Event: f.Event, Thread: e.Thread, Time: e.Time, Expected: told.Text, Cause: causeInput}
	if d.Expected == "" {
		d.Expected = e.Kind.String()
	}
	switch where := code.String(); {
	case f.Output:
		d.Got = fmt.Sprintf("the same call, but its %d bytes of output at %#x are not the recorded ones", f.Size, f.Addr)
	case f.Errno != 0:
		d.Got = fmt.Sprintf("%d bytes at %#x could not be changed as recorded: %v", f.Size, f.Addr, f.Errno)
		d.Cause = causeEffect
	case f.Arrival == executor.ArrivalCall:
		d.Got = describeCall(e, f) + ", from " + where
	case f.Arrival == executor.ArrivalTimeout:
		d.Got = "no event in far more time than the recorded run took; the thread is at " + where
	case f.Arrival == expectedArrival(e):
		d.Got = "the same kind of event with other values in the registers, at " + where
	case f.Arrival == executor.ArrivalProbe:
		d.Got = "a loop that ran longer than it did when it was recorded"
	case f.Arrival == uint64(unix.SIGILL):
		d.Got, d.Cause = "an illegal or rewritten instruction at "+where, causeInstruction+"; or "+causeInput
	default:
		d.Got = fmt.Sprintf("%s for address %#x, at %s", syscalls.SignalName(int(f.Arrival)), f.Fault, where)
		d.Cause = causeMemory
	}
	return d
}

func describeCall(e *recording.Event, f *executor.Failure) string {
	c := syscalls.Call{Number: uint32(f.Registers[0])}
	for i, r := range argumentRegisters {
		c.Args[i] = f.Registers[r]
	}
	text := syscalls.Name(c.Number) + "(" + c.Arguments() + ")"
	if expectedArrival(e) == executor.ArrivalCall && c.Number == e.Number && slices.Equal(c.Args[:len(e.Args)], e.Args) {
		return text + " with other values in the remaining registers"
	}
	return text
}

// location names an address by the file whose code was last mapped there.
type location struct {
	addr   uint64
	path   string // empty if there is none
	offset uint64
}

func (l *location) update(e *recording.Event) {
	if e.Kind == recording.Start {
		l.path = ""
	}
	for _, f := range e.Effects {
		if f.Op == recording.Map && len(f.Data) > 0 && f.Value&unix.PROT_EXEC != 0 && l.addr-f.Addr < f.Size {
			l.path, l.offset = string(f.Data), l.addr-f.Addr+f.Offset
		}
	}
}

func (l *location) String() string {
	if l.path == "" {
		return fmt.Sprintf("%#x", l.addr)
	}
	return fmt.Sprintf("%#x (%s+%#x)", l.addr, quote(l.path), l.offset)
}

// quote makes text from a recording fit for a message, which may be kept until the replay ends.
func quote(text string) string {
	const most = 1024
	if len(text) > most {
		return printable.Text(text[:most]) + "..."
	}
	return printable.Text(text)
}
