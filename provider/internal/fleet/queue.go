package fleet

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
)

// leastWait leaves time for a start from zero, whatever the function's timeout.
const leastWait = time.Minute

// A Call has a place on a replica until it is released.
type Call struct {
	ID       uuid.UUID // of the invocation
	Deadline time.Time
	callID   string
	replica  *replica
	quantum  quantum
	shared   bool // it has not had the replica to itself
}

type waiter struct {
	callID string
	since  time.Time
	call   *Call
	err    error
	served chan struct{}
}

// Acquire waits for a place on a replica.
func (f *Function) Acquire(ctx context.Context, callID string) (*Call, error) {
	f.mu.Lock()
	if f.waiting.Len() == 0 {
		if r := f.shortest(); r != nil {
			defer f.mu.Unlock()
			return f.assign(r, callID), nil
		}
	}
	if err := f.refusal(); err != nil {
		f.mu.Unlock()
		return nil, err
	} else if f.waiting.Len() >= f.room() {
		defer f.mu.Unlock()
		return nil, openfaas.Errorf(http.StatusTooManyRequests, "the queue of %s is at its limit of %d calls: try again soon", f.Name, f.plan.queue)
	}
	w, patience := &waiter{callID: callID, since: time.Now(), served: make(chan struct{})}, max(f.plan.spec.Timeout, leastWait)
	f.load.count(time.Now(), f.waiting.Len())
	place := f.waiting.PushBack(w)
	if f.wanted == 0 {
		f.wake()
	}
	f.mu.Unlock()

	select {
	case <-w.served:
		return w.call, w.err
	case <-ctx.Done():
	case <-time.After(patience):
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if w.call != nil {
		return w.call, nil
	}
	f.load.count(time.Now(), f.waiting.Len())
	f.waiting.Remove(place)
	return nil, openfaas.Errorf(http.StatusServiceUnavailable, "no replica of %s was free within %v", f.Name, patience)
}

// room is how many calls may wait. The places of replicas that are still to start count too, or a function
// with no queue could never be woken.
func (f *Function) room() int {
	coming := max(f.wanted, 1)
	for _, r := range f.replicas {
		if r.ready {
			coming--
		}
	}
	return f.plan.queue + max(coming, 0)*f.plan.concurrency
}

// refusal says why waiting is of no use, if so.
func (f *Function) refusal() error {
	if f.ended == nil && f.unborn >= hopeless && !slices.ContainsFunc(f.replicas, func(r *replica) bool { return r.wasReady }) {
		return openfaas.Errorf(http.StatusServiceUnavailable, "%s does not start; see its logs", f.Name)
	}
	return f.ended
}

// shortest returns the ready replica with the fewest calls, unless that has its limit.
func (f *Function) shortest() (best *replica) {
	for _, r := range f.replicas {
		if r.ready && len(r.calls) < f.bound(r) && (best == nil || r.isBetterThan(best)) {
			best = r
		}
	}
	return best
}

func (r *replica) isBetterThan(other *replica) bool {
	switch {
	case len(r.calls) != len(other.calls):
		return len(r.calls) < len(other.calls)
	case len(r.calls) == 0: // in turn, so that all stay warm, and a recorded share sees its share
		return r.lastCall < other.lastCall
	}
	// A call that has only just begun is more likely to be short.
	return r.calls[0].Deadline.After(other.calls[0].Deadline)
}

func (f *Function) assign(r *replica, callID string) *Call {
	now := time.Now()
	f.load.count(now, f.waiting.Len())
	f.calls, f.load.inFlight = f.calls+1, f.load.inFlight+1
	c := &Call{ID: uuid.Must(uuid.NewV7()), Deadline: now.Add(r.plan.patience), callID: callID, replica: r}
	r.calls, r.lastCall = append(r.calls, c), f.calls
	if len(r.calls) > 1 {
		r.calls[0].shared, c.shared = true, true
	}
	r.inFlight.Add(1)
	c.startQuantum(now)
	return c
}

func (f *Function) serveWaiting() {
	for f.waiting.Len() > 0 {
		w := f.waiting.Front().Value.(*waiter)
		if r := f.shortest(); r != nil {
			w.call = f.assign(r, w.callID)
		} else if w.err = f.refusal(); w.err == nil {
			return
		}
		f.waiting.Remove(f.waiting.Front())
		close(w.served)
	}
}

// Release gives the call's place to the next.
func (c *Call) Release() {
	r, f := c.replica, c.replica.function
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	f.load.count(now, f.waiting.Len())
	if f.load.inFlight--; !c.shared {
		f.temper.noteEnd(c, now)
	}
	r.calls = slices.DeleteFunc(r.calls, func(other *Call) bool { return other == c })
	r.inFlight.Done()
	r.settleYield()
	f.serveWaiting()
}

// Recorded reports whether the function asks to be.
func (c *Call) Recorded() bool { return c.replica.plan.spec.Granularity != faas.Off }
