package traffic

import "time"

// Overdue reports, once for each call, that one is about to time out or has lost its caller, so that the
// place at which the process is stuck should be logged now. Next is when to ask again, or 0.
func (p *Process) Overdue(now time.Duration) (overdue bool, next time.Duration) { return false, 0 }
