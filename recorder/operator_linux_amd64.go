package recorder

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/controls"
	"github.com/reprise-faas/reprise/recorder/internal/supervisor"
	"github.com/reprise-faas/reprise/recording/store"
)

const (
	rulesInterval = 1500 * time.Millisecond
	meterInterval = 20 * time.Second
)

// obey has a supervisor follow the operator's rules, from now until stop is called. For a container it
// also keeps the meter.
func (j *job) obey(s *supervisor.Supervisor) (stop func()) {
	if j.Dir != "" {
		return func() {}
	}
	meter := controls.Meter{
		Scope:   controls.Scope{Namespace: cmp.Or(j.Store.Namespace, store.DefaultNamespace), Function: j.Manifest.Name},
		Started: time.Now(),
	}
	heed := func() {
		// Rules that cannot be read change nothing.
		if rules, err := controls.Load(j.Store.Home); err == nil {
			s.SetPaused(rules.Paused(meter.Scope) || j.Rank >= rules.Share(meter.Scope))
		}
		s.WatchScheduler(controls.WatchedUntil(j.Store.Home, meter.Scope))
	}
	heed()
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(rulesInterval); !meter.Ended; {
			select {
			case <-ticks:
				heed()
				s.Glance()
			case <-stopping:
				meter.Ended = true
			}
			if j.Container != nil && (meter.Ended || time.Since(meter.Updated) >= meterInterval) {
				meter.Updated, meter.CPU, meter.Memory = time.Now(), usedCPU(), residentMemory()
				_ = meter.Save(j.Store.Home, fmt.Sprintf("%s-%d", j.ID, os.Getpid())) // the next has it all
			}
		}
	})
	return func() {
		close(stopping)
		running.Wait()
	}
}

func usedCPU() (used time.Duration) {
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var usage unix.Rusage
		if unix.Getrusage(who, &usage) == nil {
			used += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		}
	}
	return used
}

func residentMemory() int64 {
	var mapped, resident int64
	text, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(text), &mapped, &resident)
	return resident * int64(os.Getpagesize())
}
