//go:build linux && amd64

package supervisor

import (
	"time"

	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recording"
)

const (
	never = time.Duration(1<<63 - 1)

	// A keyframe ends a gap. If gaps keep coming, the keyframes are spaced further and further apart.
	leastBackoff = 100 * time.Millisecond
	mostBackoff  = time.Minute
	calmTime     = 30 * time.Second // without a gap, after which the spacing starts afresh

	// What a replay takes beside the guest's own code.
	timePerEvent      = time.Microsecond
	timePerCopiedByte = time.Nanosecond
	timePerObjectByte = 3 * time.Nanosecond

	// A process that moves large objects has them in its memory, where a keyframe would copy what the
	// log only refers to. So its keyframes are rarer.
	stretchPerObjectByte = 1200 * time.Nanosecond
	mostStretch          = 2 * time.Minute

	// maxChapterAge lets retention delete the old calls of a server that does little.
	maxChapterAge = 12 * time.Hour
)

// pace decides when a process takes keyframes.
type pace struct {
	interval, spacing time.Duration // as in Config
	listens           bool
	calls             int // that have been listed

	// Since the last keyframe.
	since         time.Duration
	replayTime    time.Duration
	largestObject uint64
	lastEvent     time.Duration
	asked         uint32

	retryDue, backoff, lastGap time.Duration
	wishes                     uint32 // for the next keyframe
}

func newPace(c *Config, now time.Duration) pace {
	return pace{interval: c.KeyframeInterval, spacing: c.KeyframeSpacing, since: now, lastEvent: now, retryDue: never}
}

// inherit accounts for the parent's replay, which has to come before a fork's. It counts half, or
// while the parent's keyframe is nearly due each of its forks would take one.
func (p *pace) inherit(parent *pace, now time.Duration) {
	p.replayTime, p.largestObject, p.lastEvent = parent.replayTime/2, parent.largestObject, now
}

// serves is false for a process that is forked for one call.
func (p *pace) serves() bool { return p.listens || p.calls > 1 }

func (p *pace) startOver(now time.Duration) {
	p.since, p.replayTime, p.largestObject, p.asked, p.retryDue = now, 0, 0, 0, never
}

func (p *pace) count(e *recording.Event) {
	if e.Kind.Arrives() {
		p.replayTime += max(e.Time-p.lastEvent, 0) + timePerEvent
	}
	p.lastEvent = e.Time + e.Duration
}

func (p *pace) countCopy(size uint64) { p.replayTime += time.Duration(size) * timePerCopiedByte }

func (p *pace) countObject(size int, end uint64) {
	p.replayTime += time.Duration(size) * timePerObjectByte
	p.largestObject = max(p.largestObject, end)
}

func (p *pace) scheduleRecovery(now time.Duration) {
	if now-p.lastGap > p.backoff+calmTime {
		p.backoff = 0
	}
	p.lastGap, p.retryDue, p.asked = now, now+p.backoff, 0
	p.backoff = min(max(4*p.backoff, leastBackoff), mostBackoff)
}

func (p *pace) recoverAt(now time.Duration) { p.retryDue, p.backoff, p.asked = now, 0, 0 }

// wish returns what the stub has to be asked for now, or 0.
func (p *pace) wish(now time.Duration, callsUnderWay bool) (wish uint32) {
	stretch := time.Duration(min(p.largestObject, uint64(mostStretch/stretchPerObjectByte))) * stretchPerObjectByte
	switch spacing := p.spacing + stretch; {
	case now >= p.retryDue:
		wish, p.retryDue = stub.KeyframeNow, never
	case p.retryDue != never:
	case p.interval != 0 && now >= p.since+p.interval:
		wish = stub.KeyframeNow
	case p.spacing == 0:
	case now >= p.since+maxChapterAge:
		wish = stub.KeyframeNow
	case !p.serves():
	case p.replayTime >= spacing+p.spacing/2 && !callsUnderWay: // it works between calls
		wish = stub.KeyframeNow
	case p.replayTime >= spacing: // a keyframe does nothing for the calls that are under way
		wish = stub.KeyframeAfterResponse
	}
	if wish &^= p.asked; wish == 0 {
		return 0
	}
	p.asked |= wish
	return wish | p.wishes
}
