package fleet

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/reprise-faas/reprise/provider/internal/logs"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

const (
	leastBackoff = 100 * time.Millisecond
	mostBackoff  = 10 * time.Second
	// hopeless is after how many failed starts in a row calls are refused. The shim has tried without
	// the stub by then.
	hopeless = 5
)

// A Function is one that is deployed. It is safe for concurrent use.
type Function struct {
	Name  openfaas.Name
	Logs  logs.Ring
	fleet *Fleet
	nudge chan struct{} // asks for a reconciliation
	gone  chan struct{} // closed by end

	mu       sync.Mutex
	record   record
	plan     *plan
	wanted   int        // replicas
	replicas []*replica // that are starting or serving, of any plan
	waiting  list.List  // of *waiter, oldest first
	ended    error      // what calls are told from then on
	changed  chan struct{}

	failures int   // of this plan's replicas, in a row
	unborn   int   // likewise, of those that never listened
	failure  error // the last
	retryAt  time.Time

	calls  uint64
	load   load
	temper temper
}

func (f *Fleet) add(name openfaas.Name, r record, p *plan) *Function {
	function := &Function{
		Name: name, fleet: f, nudge: make(chan struct{}, 1), gone: make(chan struct{}), changed: make(chan struct{}),
		record: r, plan: p, wanted: r.Replicas, load: newLoad(time.Now()),
	}
	f.mu.Lock()
	f.functions[name] = function
	f.mu.Unlock()
	f.running.Go(function.tend)
	return function
}

func (f *Function) kept() record {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.record
}

func (f *Function) currentPlan() *plan {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.plan
}

// alter changes the function, and brings its replicas and its queue into line.
func (f *Function) alter(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
	f.reconcile()
	f.serveWaiting()
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *Function) update(r record, p *plan) {
	f.alter(func() {
		f.record, f.plan, f.wanted = r, p, max(r.Replicas, min(f.wanted, p.scaling.most))
		f.forgetFailures()
		f.load.lastBusy, f.temper = time.Now(), temper{}
	})
}

func (f *Function) scale(r record) {
	f.alter(func() {
		f.record, f.wanted, f.load = r, r.Replicas, f.load.afresh(time.Now())
		f.forgetFailures()
	})
}

func (f *Function) forgetFailures() {
	f.failures, f.unborn, f.failure, f.retryAt = 0, 0, nil, time.Time{}
}

func (f *Function) end(reason error) {
	f.alter(func() {
		if f.ended == nil {
			f.ended, f.wanted = reason, 0
			close(f.gone)
		}
	})
}

// Gone is closed when the function is removed, or the platform stops.
func (f *Function) Gone() <-chan struct{} { return f.gone }

// tend is the function's goroutine.
func (f *Function) tend() {
	ticks := time.NewTicker(scaleInterval)
	defer ticks.Stop()
	for f.alter(func() {}); ; {
		select {
		case <-f.gone:
			return
		case <-f.nudge:
			f.alter(func() {})
		case <-ticks.C:
			f.alter(func() {
				for _, r := range f.replicas {
					r.pool.sweep()
				}
				f.noteQueue(time.Now())
				f.autoscale()
			})
		}
	}
}

func (f *Function) wake() {
	select {
	case f.nudge <- struct{}{}:
	default:
	}
}

// reconcile starts and retires replicas. One of an earlier plan serves until a new one can take its place.
func (f *Function) reconcile() {
	if f.waiting.Len() > 0 && f.ended == nil {
		f.wanted = max(f.wanted, f.plan.scaling.least)
	}
	var current, old []*replica
	ready := 0
	for _, r := range f.replicas {
		if r.plan != f.plan {
			old = append(old, r)
		} else if current = append(current, r); r.ready {
			ready++
		}
	}
	slices.SortFunc(current, func(a, b *replica) int { return a.slot - b.slot })
	for _, r := range current[min(f.wanted, len(current)):] {
		f.retire(r)
	}
	for i, r := range old {
		if r.box == nil || ready+i >= f.wanted {
			f.retire(r)
		}
	}
	for slot := 0; len(current) < f.wanted && !time.Now().Before(f.retryAt); slot++ {
		if !slices.ContainsFunc(current, func(r *replica) bool { return r.slot == slot }) {
			current = append(current, f.startReplica(slot))
		}
	}
}

// retire gives a replica no further call, and has it stop after its last.
func (f *Function) retire(r *replica) {
	if i := slices.Index(f.replicas, r); i >= 0 {
		f.replicas, r.ready = slices.Delete(f.replicas, i, i+1), false
		r.retire()
	}
}

// lose is told of a replica that has ended by itself, or has never started.
func (f *Function) lose(r *replica, err error) {
	const steady = 30 * time.Second
	f.alter(func() {
		if r.serving.Err() != nil {
			return
		}
		f.Logs.Add(r.instance, "reprise: "+err.Error())
		f.fleet.Log.Warn("a replica is lost", "function", f.Name, "error", err)
		if f.retire(r); r.plan != f.plan {
			return
		}
		if f.failure = err; !r.wasReady {
			f.unborn++
		} else if r.lastCall != 0 || time.Since(r.started) > steady {
			f.failures = 0 // a caller should not be able to keep it down
		}
		delay := min(leastBackoff<<min(f.failures, 10)-leastBackoff, mostBackoff)
		f.failures, f.retryAt = f.failures+1, time.Now().Add(delay)
		time.AfterFunc(delay, f.wake)
	})
}

// AwaitRollout waits until only the latest version serves. It says why not, if that is known before ctx ends.
func (f *Function) AwaitRollout(ctx context.Context) error {
	for {
		f.mu.Lock()
		done := len(f.replicas) >= f.wanted && !slices.ContainsFunc(f.replicas, func(r *replica) bool { return r.plan != f.plan || !r.ready })
		failure, failed, changed := f.failure, f.unborn >= hopeless, f.changed
		f.mu.Unlock()
		if done {
			return nil
		} else if failed {
			return failure
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Status describes the function, and with usage also measures it.
func (f *Function) Status(usage bool) openfaas.FunctionStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := openfaas.FunctionStatus{
		Name: f.Name.Function, Settings: f.record.Deployment.Settings, InvocationCount: f.calls, Replicas: f.wanted, CreatedAt: f.record.Created,
	}
	if usage {
		s.Usage = new(openfaas.FunctionUsage)
	}
	for _, r := range f.replicas {
		if r.ready {
			s.AvailableReplicas++
		}
		if usage && r.box != nil {
			s.Usage.CPU, s.Usage.TotalMemoryBytes = s.Usage.CPU+1000*r.cpuShare, s.Usage.TotalMemoryBytes+r.box.Memory()
		}
	}
	return s
}

// Calls returns how many are in flight, and how many wait.
func (f *Function) Calls() (inFlight, waiting int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.load.inFlight, f.waiting.Len()
}

func (f *Function) holdersOf(secret string) (boxes []sandbox.Replica) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.replicas {
		if r.box != nil && slices.Contains(r.plan.secrets, secret) {
			boxes = append(boxes, r.box)
		}
	}
	return boxes
}
