package fleet

import (
	"slices"
	"time"
)

// A call that has had its quantum of CPU time is old. A replica with only old calls yields: it runs when
// no other wants the CPU. So a short call waits for a long one at most a quantum, without a guess at
// which is which.
//
// Any other replica could then starve it, by a stream of young calls or by spinning with none. So an old
// call that gets too little in one period is young again for the next.
const (
	agingPeriod  = 100 * time.Millisecond
	starvedBelow = agingPeriod / 4
)

// A quantum belongs to Function.mu.
type quantum struct {
	timer      *time.Timer // nil once the call has ended
	began      time.Time
	cpu        time.Duration // the replica's, at the start or the last period
	spent, old bool
}

func (c *Call) startQuantum(now time.Time) {
	if r := c.replica; r.plan.quantum > 0 {
		c.quantum = quantum{timer: time.AfterFunc(r.plan.quantum, c.age), began: now, cpu: r.box.CPU()}
		r.settleYield()
	}
}

func (c *Call) endQuantum() {
	if c.quantum.timer != nil {
		c.quantum.timer.Stop()
		c.quantum.timer = nil
		c.replica.settleYield()
	}
}

func (c *Call) age() {
	r, q := c.replica, &c.quantum
	r.function.mu.Lock()
	defer r.function.mu.Unlock()
	if q.timer == nil {
		return
	}
	cpu := r.box.CPU()
	used := cpu - q.cpu
	if !q.spent && used < r.plan.quantum { // one that mostly waits is looked at less and less often
		q.timer.Reset(max(r.plan.quantum-used, min(time.Since(q.began)/8, agingPeriod), time.Millisecond))
		return
	}
	q.spent, q.old, q.cpu = true, !q.old || used >= starvedBelow, cpu
	q.timer.Reset(agingPeriod)
	r.settleYield()
}

func (r *replica) settleYield() {
	yield := len(r.calls) > 0 && !slices.ContainsFunc(r.calls, func(c *Call) bool { return !c.quantum.old })
	if yield != r.yielding {
		r.yielding = yield
		r.box.Yield(yield)
	}
}
