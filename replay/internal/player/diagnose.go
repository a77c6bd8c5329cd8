//go:build linux && amd64

package player

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/mask"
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
	causeMemory = "the program used memory that is not recorded, such as the kernel's own vDSO or a mapping " +
		"that grows by itself; or " + causeInput
)

// lookBack is how many events are read before one that failed, for the call that it may end.
const lookBack = 1 << 16

// argumentRegisters are rdi, rsi, rdx, r10, r8 and r9.
var argumentRegisters = [...]int{7, 6, 2, 10, 8, 9}

// diagnose reads the log again, up to the event at which its replay failed.
func (p *process) diagnose(f *executor.Failure) error {
	log, err := p.session.recording.OpenLogAt(p.id, max(p.first, f.Event-min(f.Event, lookBack)))
	if err != nil {
		return err
	}
	defer log.Close()
	var e *recording.Event
	narrator := show.Narrator{Masker: mask.New(p.session.recording.Manifest.Secrets...)}
	var told show.Line
	for e == nil || log.Number() < f.Event {
		if e, err = log.Next(); err != nil {
			return fmt.Errorf("%w: %w", f, err)
		}
		told = narrator.Tell(e)
	}

	d := &Divergence{Log: p.id, Event: f.Event, Thread: e.Thread, Time: e.Time, Expected: told.Text, Cause: causeInput}
	if d.Expected == "" {
		d.Expected = e.Kind.String()
	}
	switch where := p.locate(f.Registers[recording.RIP]); {
	case f.Output:
		d.Got = fmt.Sprintf("the same call, but its %d bytes of output at %#x are not the recorded ones", f.Size, f.Addr)
	case f.Errno != 0:
		d.Got = fmt.Sprintf("%d bytes at %#x could not be changed as recorded: %v", f.Size, f.Addr, f.Errno)
		d.Cause = causeEffect
	case f.Arrival == executor.ArrivalCall:
		d.Got = describeCall(e, f) + ", from " + where
	case f.Arrival == executor.ArrivalTimeout:
		d.Got = gotNoEvent + "; the thread is at " + where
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

// locate names an address by the file whose code is mapped there.
func (p *process) locate(addr uint64) string {
	if p.guest != nil {
		for _, r := range p.guest.space.within(addr, 1) {
			if r.label != "" && r.protection&unix.PROT_EXEC != 0 {
				return fmt.Sprintf("%#x (%s+%#x)", addr, quote(r.label), addr-r.start+r.offset)
			}
		}
	}
	return fmt.Sprintf("%#x", addr)
}

// quote makes text from a recording fit for a message, which may be kept until the replay ends.
func quote(text string) string {
	const most = 1024
	if len(text) > most {
		return printable.Text(text[:most]) + "..."
	}
	return printable.Text(text)
}
