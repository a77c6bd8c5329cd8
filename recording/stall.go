package recording

import (
	"fmt"
	"time"
)

// MomentStall is a Stall, with what its String gives as its Text.
const MomentStall MomentKind = "stall"

// A Stall is time in which a thread of a function was ready to run, and another had the CPU.
type Stall struct {
	At, Span  time.Duration // within which it lies, as for a Moment
	Lost      time.Duration // less than Span if several are taken together
	Thread    uint32        // as in the log
	CPU       int
	Preempted bool // or else it had been woken
	By        Task // zero if the CPU was idle, as when a quota is used up
}

// A Task is a thread of any process on the machine.
type Task struct {
	Name    string
	Process uint32 // as the recorder sees it, or 0 if it cannot
	Thread  uint32 // as it sees itself
}

const stallForm = "thread %d was %s and waited %d us for CPU %d while %q ran (process %d thread %d)"

func (s Stall) String() string {
	operation := "woken"
	if s.Preempted {
		operation = "preempted"
	}
	return fmt.Sprintf(stallForm, s.Thread, operation, s.Lost.Microseconds(), s.CPU, s.By.Name, s.By.Process, s.By.Thread)
}

// Stall returns the one that a moment is, if any.
func (m Moment) Stall() (s Stall, ok bool) {
	var operation string
	var lost uint32
	if m.Kind != MomentStall {
		return s, false
	}
	_, err := fmt.Sscanf(m.Text, stallForm, &s.Thread, &operation, &lost, &s.CPU, &s.By.Name, &s.By.Process, &s.By.Thread)
	s.At, s.Span, s.Lost, s.Preempted = m.At, m.Duration, min(time.Duration(lost)*time.Microsecond, m.Duration), operation == "preempted"
	return s, err == nil && s.Span > 0
}
