package show

import (
	"fmt"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/recording"
)

const (
	// What is kept of a call's memory, which is more than is ever printed.
	maxNotes    = 32
	maxNoteSize = 4096

	// A log can leave any number of calls unfinished. Beyond maxHeld bytes they are forgotten.
	maxHeld  = 32 << 20
	callSize = 256 // about, without its notes
	noteSize = 64  // likewise, without its data
)

// A Line is an event in words.
type Line struct {
	Log    uint32        `json:"log"`
	Event  uint64        `json:"event"` // counted from 1 within the log
	Time   time.Duration `json:"timeNs"`
	Thread uint32        `json:"thread"`
	Kind   string        `json:"kind"`
	// Text is printable, and empty for an event that only continues another.
	Text string `json:"text"`

	// These are for system calls.
	Call     string        `json:"call,omitempty"`
	Result   *int64        `json:"result,omitempty"`
	Duration time.Duration `json:"durationNs,omitempty"`
}

// A Narrator puts the events of one log into words. It has to be told each of them, in order.
type Narrator struct {
	count uint64
	calls map[uint32]*call // under way, by thread
	held  int              // their size
}

type call struct {
	syscalls.Call
	entered       time.Duration
	before, after notes
}

// notes is memory that an event shows, in order.
type notes []note

type note struct {
	addr uint64
	data []byte
}

func (c *call) size() int {
	if c == nil {
		return 0
	}
	return callSize + c.before.size() + c.after.size()
}

func (n notes) size() (total int) {
	for _, note := range n {
		total += noteSize + len(note.data)
	}
	return total
}

// add joins the pieces of one buffer, which share an address when they are input.
func (n *notes) add(addr uint64, data []byte, join bool) {
	if last := len(*n) - 1; join && last >= 0 && (*n)[last].addr == addr {
		(*n)[last].data = append((*n)[last].data, data[:min(len(data), maxNoteSize-len((*n)[last].data))]...)
	} else if len(*n) < maxNotes {
		*n = append(*n, note{addr, append([]byte(nil), data[:min(len(data), maxNoteSize)]...)})
	}
}

func (n notes) at(addr uint64) []byte {
	for _, note := range n {
		if note.addr == addr {
			return note.data
		}
	}
	return nil
}

// Tell returns the line for the next event.
func (n *Narrator) Tell(e *recording.Event) Line {
	n.count++
	line := Line{Event: n.count, Time: e.Time, Thread: e.Thread, Kind: e.Kind.String()}
	if n.calls == nil || e.Kind == recording.Start || e.Kind == recording.Gap || n.held > maxHeld {
		n.calls, n.held = map[uint32]*call{}, 0
	}
	c := n.calls[e.Thread]
	n.held -= c.size()
	if e.Kind == recording.Call || e.Kind == recording.Enter {
		c = &call{Call: syscalls.Call{Number: e.Number}, entered: e.Time}
		copy(c.Args[:], e.Args)
		n.calls[e.Thread] = c
	}
	if c != nil {
		c.observe(e)
	}

	switch {
	case e.Kind == recording.Enter:
		line.Call = syscalls.Name(c.Number)
		ending := " <unfinished ...>"
		if line.Call == "exit" || line.Call == "exit_group" {
			ending = ") = ?"
		}
		line.Text = line.Call + "(" + c.Arguments() + ending
	case e.Kind == recording.Call:
		line.Call, line.Duration = syscalls.Name(c.Number), e.Duration
		line.Text = line.Call + "(" + n.finish(&line, e, c)
	case e.Kind == recording.Return && c != nil:
		line.Call, line.Duration = syscalls.Name(c.Number), e.Time-e.Wait-c.entered
		line.Text = "<... " + line.Call + " resumed> " + n.finish(&line, e, c)
	case e.Kind == recording.ThreadEnd:
		delete(n.calls, e.Thread)
		fallthrough
	default:
		line.Text = describe(e)
	}
	n.held += n.calls[e.Thread].size()
	return line
}

func (c *call) observe(e *recording.Event) {
	for _, f := range e.Effects {
		switch f.Op {
		case recording.Saw:
			c.before.add(f.Addr, f.Data, true)
		case recording.Write:
			c.after.add(f.Addr, f.Data, false)
		}
	}
	c.Before, c.After = c.before.at, c.written
}

// written also serves the calls that receive through iovecs, whose first write is their data.
func (c *call) written(addr uint64) []byte {
	switch syscalls.Name(c.Number) {
	case "readv", "preadv", "preadv2", "recvmsg":
		if addr == c.Args[1] && c.Result > 0 && len(c.after) > 0 {
			return c.after[0].data
		}
	}
	return c.after.at(addr)
}

func (n *Narrator) finish(line *Line, e *recording.Event, c *call) string {
	delete(n.calls, e.Thread)
	c.Result, c.Returned = e.Result, true
	line.Result, line.Duration = &c.Result, max(line.Duration, 0)
	return fmt.Sprintf("%s) = %s <%.6f>", c.Arguments(), c.Outcome(), line.Duration.Seconds())
}

// describe is for every event that is not part of a call that is known.
func describe(e *recording.Event) string {
	switch e.Kind {
	case recording.Start:
		return fmt.Sprintf("+++ process %d runs %s +++", e.Number, printable.Text(e.Text))
	case recording.Forked:
		return fmt.Sprintf("+++ process %d forked +++", e.Number)
	case recording.ThreadEnd:
		return "+++ thread ended +++"
	case recording.Return:
		return fmt.Sprintf("<... a call from before the keyframe resumed> = %d", e.Result)
	case recording.Instruction:
		return fmt.Sprintf("%s at %#x", printable.Text(e.Text), e.Address)
	case recording.Fault:
		return fmt.Sprintf("--- fault at %#x raises %s ---", e.Address, syscalls.SignalName(int(e.Number)))
	case recording.Signal:
		return fmt.Sprintf("--- %s ---", syscalls.SignalName(int(e.Number)))
	case recording.Preempt:
		return fmt.Sprintf("--- preempted at %#x; a replay jumps here, and does not verify the stretch before ---", e.Address)
	case recording.Probe:
		return fmt.Sprintf("--- counting probe at %#x ---", e.Address)
	case recording.Step:
		return fmt.Sprintf("--- turn ends after %d instructions, at %#x ---", e.Number, e.Address)
	case recording.Child:
		if e.Number == 0 {
			return "--- a process begins that is not recorded ---"
		}
		return fmt.Sprintf("--- a process begins, in log %d ---", e.Number)
	case recording.Gap:
		return fmt.Sprintf("--- gap: %s ---", printable.Text(e.Text))
	case recording.Keyframe:
		return "--- keyframe ---"
	case recording.End:
		return describeEnd(e)
	}
	var remarks []string
	for _, f := range e.Effects {
		if f.Op == recording.Remark {
			remarks = append(remarks, "--- "+printable.Text(string(f.Data))+" ---")
		}
	}
	return strings.Join(remarks, " ")
}

func describeEnd(e *recording.Event) string {
	switch {
	case e.Number == recording.Exited:
		return fmt.Sprintf("+++ exited with %d +++", e.Result)
	case e.Number == recording.Detached:
		return "+++ outlived the recording +++"
	case e.Result == 0:
		return "+++ killed, or ended unseen +++"
	default:
		return fmt.Sprintf("+++ killed by %s +++", syscalls.SignalName(int(e.Result)))
	}
}
