package show

import (
	"fmt"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/recording"
)

const (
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
	Masker    *mask.Masker         // it also learns the secrets that come in on sockets
	Recording *recording.Recording // if not nil, input is also read from its packs

	count uint64
	calls map[uint32]*call // under way, by thread
	held  int              // their size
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
		n.observe(c, e)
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
	if line.Call == "" || strings.HasPrefix(line.Call, "execve") {
		line.Text = n.Masker.Text(line.Text) // one argument may name the next
	}
	n.held += n.calls[e.Thread].size()
	return line
}

func (n *Narrator) finish(line *Line, e *recording.Event, c *call) string {
	delete(n.calls, e.Thread)
	c.Result, c.Returned = e.Result, true
	line.Result, line.Duration = &c.Result, max(line.Duration, 0)
	return fmt.Sprintf("%s) = %s <%.6f>%s", c.Arguments(), c.Outcome(), line.Duration.Seconds(), c.source)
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
