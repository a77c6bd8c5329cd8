package traffic

import "time"

// maxLooks bounds the connections that are looked at in one go.
const maxLooks = 64

// Serving reports whether a call is under way.
func (p *Process) Serving() bool { return len(p.running) > 0 }

// LookForCallers asks of the oldest unanswered calls whether their connections are still open, since
// a function that hangs never finds out. It reports whether there is any to ask about later.
//
// The answers are newer than what the Process has been told, so they count only at the Tick after it
// has caught up, and only for a call that is unanswered even then.
func (p *Process) LookForCallers(now time.Duration, look func(fd int32) (open, known bool)) (waiting bool) {
	for _, c := range p.running[:min(len(p.running), maxLooks)] {
		if c.Status != 0 || c.Stream != 0 || c.hungUp || c.caller == callerGone || c.caller == callerUnseen {
			continue
		}
		if waiting = true; now-c.requested < halfCloseWithin/4 {
			continue
		}
		switch open, known := look(c.Request.Descriptor); {
		case known && open:
			c.caller = callerWaits
		case known && c.caller == callerWaits:
			c.caller = callerGone
		default: // one that was never seen to wait may only have closed its sending side
			c.caller = callerUnseen
		}
	}
	return waiting
}

// A sighting is what a look at a call's connection has shown.
type sighting uint8

const (
	callerWaits sighting = iota + 1
	callerGone
	callerUnseen
)

func (c *call) heedSighting(now time.Duration) {
	if c.caller == callerGone && c.Status == 0 && !c.hungUp {
		c.hungUp, c.gaveUp, c.changed, c.due = true, true, true, now
	}
}
