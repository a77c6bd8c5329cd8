//go:build linux && amd64

package supervisor

import (
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
)

const (
	crashLoopReason = "every call so far has crashed, so programs ran without the recorder in case it is to blame"

	crashLoopLength = 10
	leastRespite    = time.Minute
	mostRespite     = time.Hour
)

// A crashGuard is for a container that starts a process for each call. It stays up however often those
// crash, so the shim cannot tell that they do.
type crashGuard struct {
	cleared bool // some call has not crashed
	crashes int
	last    uuid.UUID // which may be listed more than once
	respite time.Duration
	until   atomic.Int64 // in Unix nanoseconds
}

func (g *crashGuard) isTripped() bool { return time.Now().UnixNano() < g.until.Load() }

func (s *Supervisor) noteOutcome(call *recording.Invocation) {
	g := &s.crashes
	switch {
	case g.cleared || !s.tree.isContainer() || call.ID == g.last || g.isTripped():
	case call.Outcome == recording.OutcomeOK || call.Outcome == recording.OutcomeError:
		g.cleared = true
	case call.Outcome == recording.OutcomeCrash:
		if g.last, g.crashes = call.ID, g.crashes+1; g.crashes < crashLoopLength {
			return
		}
		g.respite = min(max(2*g.respite, leastRespite), mostRespite)
		g.until.Store(time.Now().Add(g.respite).UnixNano())
		now := s.clock.now()
		s.listInterruption(recording.RootLog, now, now+g.respite, crashLoopReason)
		s.remark(crashLoopReason)
	}
}
