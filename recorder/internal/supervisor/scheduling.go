//go:build linux && amd64

package supervisor

import "time"

// WatchScheduler has the calls up to a time say which other processes took their CPU. Any goroutine may call it.
func (s *Supervisor) WatchScheduler(until time.Time) { s.sched.Request(until) }

// followScheduling leaves out copiers, whose numbers are those of keyframes.
func (s *Supervisor) followScheduling(p *process) {
	if !p.isCopier {
		s.sched.Follow(p.id, p.pid)
	}
}
