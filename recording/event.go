// Package recording is the stored form of a recorded run, and all that the recorder and the
// replayer share.
//
// A recording holds one log per process, and the files and pages that those logs refer to. A log is
// a list of events. An event may first have an arrival: its thread runs until it leaves the guest's
// code, and must get there with the recorded registers. Then the event's effects are applied. They
// say what changed (memory, registers, mappings) and never why, so replay needs to know nothing
// about system calls, signals or the recorder. docs/format.md is the specification.
package recording

import (
	"fmt"
	"time"
)

// Kind says what an Event is. The values are stored.
type Kind uint8

// The kinds of event, with the fields that each uses beside Thread, Time, Order and Effects.
const (
	Start       Kind = 1  // a new address space: Number (process id), Text (program), Layout
	Forked      Kind = 2  // the address space is a copy of the parent's: Number (process id)
	ThreadStart Kind = 3  // the effects give a new thread its registers
	ThreadEnd   Kind = 4  // the thread is gone
	Call        Kind = 5  // an Enter and its Return, with nothing between: their fields, and Duration
	Enter       Kind = 6  // arrival at a system call: Digest, Number, Args
	Return      Kind = 7  // the thread's call ends: Result, Wait
	Instruction Kind = 8  // arrival at a rewritten instruction: Digest, Address, Text (mnemonic)
	Fault       Kind = 9  // arrival at an instruction that faults: Digest, Number (signal), Address
	Signal      Kind = 10 // the effects enter a handler: Number (signal)
	Preempt     Kind = 11 // the effects jump over a stretch that is not run: Address
	Probe       Kind = 12 // arrival at a counting probe that ran out: Digest, Address
	Changes     Kind = 13 // nothing but effects
	Child       Kind = 14 // another process begins here: Number (its log, or 0 if it has none)
	Gap         Kind = 15 // events are missing from here to the next Keyframe: Text (reason)
	Keyframe    Kind = 16 // a replay may start here: Number (the keyframe)
	End         Kind = 17 // the process is over: Number (an Ending), Result
	Step        Kind = 18 // arrival after Number instructions: Digest, Address
)

// Ending says how a process ended. It is the Number of an End event.
type Ending = uint32

// The endings of a process.
const (
	Exited   Ending = 0 // Result is the exit status
	Killed   Ending = 1 // Result is the signal, or 0 where it is not known
	Detached Ending = 2 // it outlived the recording
)

// An Event is one entry of a log.
type Event struct {
	Kind   Kind
	Thread uint32        // the kernel's thread id
	Time   time.Duration // since Manifest.Started; it never decreases within a log
	Order  uint64        // if not 0, its place among the ordered events of all logs

	Digest   uint32 // of the registers on arrival
	Number   uint32
	Address  uint64 // of an instruction
	Args     []uint64
	Result   int64
	Duration time.Duration // from a Call's entry to its return
	Wait     time.Duration // how long a finished call waited for its thread's turn
	Text     string
	Layout   Layout

	Effects []Effect
}

// Layout names the addresses at which a guest meets whatever runs it.
type Layout struct {
	Gate         uint64 // patched system call sites jump here
	ProbeGate    uint64 // and counting probes here
	Reserved     uint64 // the start of a range that the guest never uses
	ReservedSize uint64
}

// Arrives reports whether the event's thread runs before the effects are applied.
func (k Kind) Arrives() bool { return k.fields()&hasDigest != 0 }

func (k Kind) String() string {
	if k.valid() {
		return kinds[k].name
	}
	return fmt.Sprintf("kind %d", k)
}

func (k Kind) valid() bool { return k != 0 && int(k) < len(kinds) }

func (k Kind) fields() fieldSet {
	if k.valid() {
		return kinds[k].fields
	}
	return 0
}

// fieldSet lists the fields that are stored for a kind of event, in the order of its bits.
type fieldSet uint16

const (
	hasDigest fieldSet = 1 << iota
	hasNumber
	hasAddress
	hasArgs
	hasResult
	hasDuration
	hasWait
	hasText
	hasLayout
)

var kinds = [...]struct {
	name   string
	fields fieldSet
}{
	Start:       {"start", hasNumber | hasText | hasLayout},
	Forked:      {"forked", hasNumber},
	ThreadStart: {"thread-start", 0},
	ThreadEnd:   {"thread-end", 0},
	Call:        {"call", hasDigest | hasNumber | hasArgs | hasResult | hasDuration},
	Enter:       {"enter", hasDigest | hasNumber | hasArgs},
	Return:      {"return", hasResult | hasWait},
	Instruction: {"instruction", hasDigest | hasAddress | hasText},
	Fault:       {"fault", hasDigest | hasNumber | hasAddress},
	Signal:      {"signal", hasNumber},
	Preempt:     {"preempt", hasAddress},
	Probe:       {"probe", hasDigest | hasAddress},
	Changes:     {"changes", 0},
	Child:       {"child", hasNumber},
	Gap:         {"gap", hasText},
	Keyframe:    {"keyframe", hasNumber},
	End:         {"end", hasNumber | hasResult},
	Step:        {"step", hasDigest | hasNumber | hasAddress},
}
