package fleet

import "time"

// A second call on a replica gains time while the first waits for something. While the first computes, it
// gains nothing, and may be stuck there when another replica comes free. So unless a function sets its
// bound, that is 1 for as long as its long calls have only been seen to compute.
const (
	computingShare = 0.75 // of a call's time
	evidenceLife   = time.Minute
	// A call waits if it has not used its quantum after this long.
	waitingAfter = 50 * time.Millisecond
	// After a call has been seen to wait, the usual bound holds for this long.
	doubtTime = 2 * time.Second
	// A call that has been queued for this long counts as one that waits: the others may never end.
	queuedTooLong = time.Second
)

// A temper is when a function's calls were last seen to do either.
type temper struct{ computed, waited time.Time }

func (t temper) onlyComputes() bool {
	return time.Since(t.computed) < evidenceLife && time.Since(t.waited) > doubtTime
}

// bound returns how many calls a replica may have.
func (f *Function) bound(r *replica) int {
	if r.plan.adapts && len(f.replicas) > 1 && f.temper.onlyComputes() {
		return 1
	}
	return r.plan.concurrency
}

// noteEnd is told of a call that has had its replica to itself.
func (t *temper) noteEnd(c *Call, now time.Time) {
	if q := c.quantum; q.spent && (c.replica.box.CPU()-q.firstCPU).Seconds() >= computingShare*now.Sub(q.began).Seconds() {
		t.computed = now
	}
}

func (t *temper) noteAge(q *quantum, now time.Time) {
	if !q.spent && now.Sub(q.began) >= waitingAfter {
		t.waited = now
	}
}

func (f *Function) noteQueue(now time.Time) {
	if oldest := f.waiting.Front(); oldest != nil && now.Sub(oldest.Value.(*waiter).since) >= queuedTooLong {
		f.temper.waited = now
	}
}
