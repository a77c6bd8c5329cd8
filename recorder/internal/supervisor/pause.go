//go:build linux && amd64

package supervisor

import (
	"sync/atomic"
	"time"

	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recording"
)

const pausedReason = "recording was paused by the operator; `reprise resume` ends that"

// A pause is a gap in every log, which no keyframe ends until the operator says so. It is listed once
// for the recording, since that may have no process at the time, or thousands.
type pause struct {
	wanted  atomic.Bool
	inForce bool
	since   time.Duration
}

// SetPaused pauses or resumes recording. Any goroutine may call it, also before Run.
func (s *Supervisor) SetPaused(paused bool) {
	var word uint32
	if paused {
		word = 1
	}
	atomic.StoreUint32(&s.tree.shared.Paused, word)
	if s.files.paused.Store(paused); s.pause.wanted.Swap(paused) != paused {
		s.tree.ringDoorbell()
	}
}

// heedPause comes after a drain, so that the calls from before a pause are whole.
func (s *Supervisor) heedPause() {
	now, wanted := s.clock.now(), s.pause.wanted.Load()
	switch {
	case wanted && !s.pause.inForce:
		s.pause.inForce, s.pause.since = true, now
		s.listPause(0)
	case !wanted && s.pause.inForce:
		s.listPause(now)
		s.pause.inForce = false
		for _, p := range s.processes {
			if h := p.scribe.history; h.calls != nil {
				p.ring.withdrawWish()
				h.pace.recoverAt(now)
				h.paceKeyframes()
			}
		}
	}
	if !wanted {
		return
	}
	for _, p := range s.processes {
		if h := p.scribe.history; h.calls != nil {
			if !h.inGap {
				p.scribe.gap(pausedReason, now)
			}
			p.ring.withdrawWish()
			p.ring.wish(stub.KeyframePause)
		}
	}
}

func (s *Supervisor) listPause(until time.Duration) {
	if s.pause.inForce {
		s.listInterruption(recording.RootLog, s.pause.since, until, pausedReason)
	}
}

// refuseLaunch is called by the goroutines that answer requests.
func (s *Supervisor) refuseLaunch(joining bool) (reason uint32) {
	switch {
	case joining && !s.config.PerCall: // a server, which would be lost for good
	case joining && s.pause.wanted.Load():
		return stub.GapPaused
	case s.crashes.isTripped():
		return stub.GapCrashLoop
	}
	return stub.GapNone
}
