package fleet

import (
	"errors"
	"math"
	"time"
)

const (
	scaleInterval = time.Second
	coolDown      = 20 * time.Second // for which load must be low before replicas go

	defaultMost   = 5
	defaultRate   = 5 // calls a second for each replica, at which OpenFaaS scales
	rateWindow    = 5 * time.Second
	defaultToZero = 15 * time.Minute
)

// scaling is what a function's labels say of its number of replicas.
type scaling struct {
	least, most int
	capped      bool          // most was asked for, so it also binds a scale by hand
	rate        int           // the target for each replica, or 0
	toZero      time.Duration // of idleness, or 0 for never
}

func (o *options) scaling() (s scaling) {
	const prefix = "com.openfaas.scale."
	s.least = max(o.number(prefix+"min", 0, maxReplicas, 1), 1)
	s.most, s.capped = o.number(prefix+"max", 1, maxReplicas, max(s.least, defaultMost)), o.text(prefix+"max") != ""
	if s.most < s.least {
		o.fail(prefix+"max", errors.New("it is below the minimum"))
	}
	if s.capped && o.text(prefix+"type") != "capacity" {
		s.rate = o.number(prefix+"target", 1, math.MaxInt32, defaultRate)
	}
	if o.text(prefix+"zero") == "true" {
		s.toZero = max(o.duration(prefix+"zero-duration", defaultToZero), scaleInterval)
	}
	return s
}

func (s scaling) bound(replicas int) int {
	if s.capped {
		return min(replicas, s.most)
	}
	return replicas
}

// load is what a function has been asked for of late.
type load struct {
	inFlight int
	counted  time.Time     // up to which area is
	area     time.Duration // of calls in flight and waiting, over time, since ticked
	ticked   time.Time
	calls    uint64  // by then
	rate     float64 // smoothed

	lastBusy   time.Time
	lastNeeded time.Time // when the replicas were last all wanted
}

func newLoad(now time.Time) load { return load{}.afresh(now) }

func (l load) afresh(now time.Time) load {
	return load{inFlight: l.inFlight, calls: l.calls, counted: now, ticked: now, lastBusy: now, lastNeeded: now}
}

// count is called before the number of calls changes.
func (l *load) count(now time.Time, waiting int) {
	if calls := l.inFlight + waiting; calls > 0 {
		l.area, l.lastBusy = l.area+time.Duration(calls)*now.Sub(l.counted), now
	}
	l.counted = now
}

// autoscale adds one replica at a time, and none while another starts: calls pile up during any start.
func (f *Function) autoscale() {
	now, l, s := time.Now(), &f.load, f.plan.scaling
	l.count(now, f.waiting.Len())
	elapsed := now.Sub(l.ticked)
	if elapsed < scaleInterval/2 {
		return
	}
	l.rate += (float64(f.calls-l.calls)/elapsed.Seconds() - l.rate) * min(elapsed.Seconds()/rateWindow.Seconds(), 1)
	needed := int(math.Ceil(l.area.Seconds()/elapsed.Seconds()/float64(f.plan.concurrency) - 0.05))
	if s.rate > 0 {
		needed = max(needed, int(math.Ceil(l.rate/float64(s.rate))))
	}
	l.area, l.ticked, l.calls = 0, now, f.calls
	settled := f.measure(elapsed) && len(f.replicas) >= f.wanted

	floor := f.record.Replicas
	if floor == 0 { // a call has woken it
		floor = s.least
	}
	switch needed = max(min(needed, s.most), floor); {
	case f.wanted == 0:
	case s.toZero > 0 && now.Sub(l.lastBusy) >= s.toZero && settled:
		f.wanted = 0
	case needed >= f.wanted:
		if l.lastNeeded = now; needed > f.wanted && settled {
			f.wanted++
		}
	case now.Sub(l.lastNeeded) >= coolDown:
		f.wanted, l.lastNeeded = needed, now
	}
}

// measure notes each replica's use of the CPU, and reports whether all have been ready all the while.
func (f *Function) measure(elapsed time.Duration) (settled bool) {
	settled = true
	for _, r := range f.replicas {
		if settled = settled && r.ready && r.cpuUsed != 0; r.ready {
			used := max(r.box.CPU(), 1)
			r.cpuShare, r.cpuUsed = max(used-r.cpuUsed, 0).Seconds()/elapsed.Seconds(), used
		}
	}
	return settled
}
