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
	began, due time.Time // when it is next looked at
	firstCPU   time.Duration
	cpu        time.Duration // the replica's, at the start or the last period
	spent, old bool
}

func (c *Call) startQuantum(now time.Time) {
	if r := c.replica; r.plan.quantum > 0 {
		cpu := r.box.CPU()
		c.quantum = quantum{began: now, due: now.Add(r.plan.quantum), firstCPU: cpu, cpu: cpu}
		r.lookAt(c.quantum.due)
		r.settleYield()
	}
}

// lookAt leaves the timer alone if it is due sooner. Setting one for each call would wake another thread
// each time, which is a good part of what the gateway costs.
func (r *replica) lookAt(due time.Time) {
	if r.nextLook.IsZero() || due.Before(r.nextLook) {
		if r.nextLook = due; r.looks == nil {
			r.looks = time.AfterFunc(time.Until(due), r.ageCalls)
		} else {
			r.looks.Reset(time.Until(due))
		}
	}
}

func (r *replica) ageCalls() {
	r.function.mu.Lock()
	defer r.function.mu.Unlock()
	r.nextLook = time.Time{}
	now, cpu := time.Now(), r.box.CPU()
	for _, c := range r.calls {
		if !c.quantum.due.After(now) {
			c.quantum.age(now, cpu, r.plan.quantum)
			r.function.temper.noteAge(&c.quantum, now)
		}
		r.lookAt(c.quantum.due)
	}
	r.settleYield()
	r.function.serveWaiting()
}

func (q *quantum) age(now time.Time, cpu, allowed time.Duration) {
	used := cpu - q.cpu
	if !q.spent && used < allowed { // one that mostly waits is looked at less and less often
		q.due = now.Add(max(allowed-used, min(now.Sub(q.began)/8, agingPeriod), time.Millisecond))
		return
	}
	q.spent, q.old, q.cpu, q.due = true, !q.old || used >= starvedBelow, cpu, now.Add(agingPeriod)
}

func (r *replica) settleYield() {
	yield := len(r.calls) > 0 && !slices.ContainsFunc(r.calls, func(c *Call) bool { return !c.quantum.old })
	if yield != r.yielding {
		r.yielding = yield
		r.box.Yield(yield)
	}
}
