package traffic

import "time"

// A caller's clock starts before the recorded process sees the call, so its time runs out sooner than
// Config.Timeout says, by up to this much, or a fifth.
const headStart = 200 * time.Millisecond

// deadline returns when the call's time may be up, or 0 if that is not known.
func (c *call) deadline() time.Duration {
	timeout := c.process.tracker.config.Timeout
	if timeout == 0 {
		return 0
	}
	return c.began + timeout - min(headStart, timeout/5)
}

func (c *call) isLate(now time.Duration) bool { return c.deadline() != 0 && now >= c.deadline() }

// Overdue reports, once for each call, that one is about to time out or has lost its caller, so that the
// place at which the process is stuck should be logged now. Next is when to ask again, or 0.
func (p *Process) Overdue(now time.Duration) (overdue bool, next time.Duration) {
	consider := func(c *call, marked *uint8) {
		var reasons uint8
		if c.isLate(now) {
			reasons |= 1
		} else if due := c.deadline(); due != 0 && (next == 0 || due < next) {
			next = due
		}
		if c.gaveUp {
			reasons |= 2
		}
		if reasons&^*marked != 0 {
			overdue, *marked, c.changed = true, reasons, true
		}
	}
	for _, c := range p.running[:min(len(p.running), maxLooks)] {
		consider(c, &c.marked)
	}
	if c := p.commandCall(); c != nil && c.process != p && !c.finished {
		consider(c, &p.marked)
	}
	return overdue, next
}
