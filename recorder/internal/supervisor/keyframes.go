//go:build linux && amd64

package supervisor

import (
	"time"

	"github.com/reprise-faas/reprise/recorder/internal/sources"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recording"
)

// copierPatience is how long a keyframe may make no progress.
const copierPatience = 10 * time.Second

// A keyframe is one that a log has named, and that is not complete yet.
type keyframe struct {
	owner  *history
	id     uint32
	log    *recording.LogWriter // nil once it is complete or dropped
	copied bool                 // it comes through a copier's ring, while the process runs on
	texts  sources.Archives     // as the process had them

	at, lastRecord time.Duration
	recovers       bool                    // it ends a gap
	held           []*recording.Invocation // that need it for that reason
}

func (h *history) isRecovering() bool { return h.keyframe != nil && h.keyframe.recovers }

func (h *history) beginKeyframe(thread uint32, at time.Duration, id uint32, copied bool) {
	if copied {
		h.copier = id
	}
	if h.keyframe != nil {
		h.failKeyframe("the process began another keyframe")
	}
	if !h.isWritable() || h.keyframes[id] != nil || h.pause.inForce {
		return
	}
	k := &keyframe{owner: h, id: id, copied: copied, at: at, lastRecord: h.clock.now(), recovers: h.inGap, texts: h.texts.noted}
	h.append(&recording.Event{Kind: recording.Keyframe, Thread: thread, Time: at, Number: id})
	k.log = h.log.CreateKeyframe(id)
	h.keyframe, h.keyframes[id] = k, k
	h.follow(thread, at)
	h.pace.startOver(at)
	h.process.ring.withdrawWish()
}

func (k *keyframe) isWritable() bool { return k != nil && k.log != nil && k.owner.isWritable() }

func (k *keyframe) append(e *recording.Event) {
	if k.isWritable() {
		k.owner.archive.check(k.log.Append(e))
	}
}

func (k *keyframe) complete() {
	if !k.isWritable() {
		return
	}
	h := k.owner
	h.archive.check(k.log.Close())
	h.archive.hasEvents, h.pace.wishes = true, 0
	if k.recovers {
		h.endGap(k.at)
	}
	k.release()
}

func (k *keyframe) release() {
	h := k.owner
	k.log, h.keyframe, h.claim = nil, nil, 0
	delete(h.keyframes, k.id)
	for _, call := range k.held {
		h.list(call)
	}
	k.held = nil
}

func (h *history) dropKeyframe(reason string) {
	if h.isRecovering() {
		h.lostBefore, h.lostReason = h.clock.now(), reason
	}
	if h.keyframe != nil {
		h.keyframe.release()
	}
}

// failKeyframe drops the keyframe, and plans another. Only one that ends a gap is a loss.
func (h *history) failKeyframe(reason string) {
	if h.isRecovering() {
		h.interrupt(0, h.clock.now(), reason)
		return
	}
	h.dropKeyframe(reason)
	h.pace.scheduleRecovery(h.clock.now())
}

// giveUpOnKeyframe fails one that will never be complete.
func (h *history) giveUpOnKeyframe(processIsOver bool) {
	if k := h.keyframe; k != nil && (processIsOver && !k.copied || h.clock.now() > k.lastRecord+copierPatience) {
		h.failKeyframe("the keyframe after a gap was never completed")
	}
}

func (s *Supervisor) copierEnded(copier *process) {
	if k := s.keyframes[copier.id]; k != nil {
		// It may have been killed for want of memory, or have found that it lacked some.
		k.owner.pace.wishes |= stub.KeyframeInPlace
		k.owner.failKeyframe("the process that copied a keyframe ended early")
	}
	for _, h := range s.histories {
		if h.copier == copier.id {
			h.process.ring.wish(stub.KeyframeReap)
		}
	}
}

// claimMemory reports whether the process could rewrite all of its memory while a copier holds the old
// pages, and the others likewise. If not, a longer pause is better than a kill for want of memory.
func (h *history) claimMemory() bool {
	h.claim = 0
	room := headroom(h.process.pid)
	for _, other := range h.histories {
		room -= other.claim
	}
	if needed := copierSize(h.process.pid); needed <= room {
		h.claim = needed
	}
	return h.claim > 0
}

// paceKeyframes asks for a keyframe if one is due, and reports whether one will be by the clock alone.
func (h *history) paceKeyframes() (waiting bool) {
	if h.keyframe != nil || !h.isWritable() || h.pause.inForce {
		return false
	}
	now := h.clock.now()
	wish := h.pace.wish(now, h.calls.Serving())
	// A wish may stand for long, while the process grows.
	if wish != 0 || h.claim > 0 && now >= h.claimDue {
		if h.claimDue = now + drainInterval; !h.claimMemory() {
			wish |= stub.KeyframeInPlace
		}
	}
	if wish != 0 && h.inGap {
		wish |= stub.KeyframeEndsGap
	}
	if wish != 0 {
		h.process.ring.wish(wish)
	}
	return h.pace.retryDue != never
}
