package traffic

import (
	"net/http"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/recording"
)

// A call is an invocation that is running or held.
type call struct {
	recording.Invocation
	process    *Process
	generation uint64 // counts the invocations that this memory has held

	began, ended time.Duration
	requested    time.Duration // when the latest byte of the request came
	finished     bool
	cutShort     bool // the server closed the connection before a whole answer
	hungUp       bool // the caller has closed at least its sending side
	gaveUp       bool // and is taken to have gone
	caller       sighting
	marked       uint8 // the reasons for which Overdue has reported it

	unlisted     bool // it is a probe, or a relay's
	inner, outer cause
	firstEvent   uint64

	reader  uint32 // the thread that read the request
	claimed bool   // a worker thread is thought to have taken it

	moments []*moment
	bytes   int // of moments

	changed bool          // since it was emitted
	due     time.Duration // when it may be emitted as running
}

const callerLeft = "the caller hung up first"

// open starts the call whose head a thread has read.
func (p *Process) open(h *head, first Point, reader uint32) *call {
	t := p.tracker
	c := t.newCall()
	c.process, c.began, c.firstEvent, c.reader = p, first.Time, first.Event, reader
	c.changed, c.due = true, c.began+listAfter
	c.Started = t.config.Started.Add(c.began)
	c.Function, c.Recording, c.Log, c.Method = t.config.Function, t.config.Recording, p.log, h.method

	// With a constant among them, the compiler makes one allocation for all three.
	target := h.target[:min(len(h.target), maxTarget)]
	text := string(target) + string(h.callID) + string(h.traceparent) + "."
	c.Target, text = text[:len(target)], text[len(target):]
	c.CallID, c.Traceparent = text[:len(h.callID)], text[len(h.callID):len(text)-1]

	t.identify(c, h)
	p.running, p.lastBegan = append(p.running, c), c.began
	t.calls++
	return c
}

func (c *call) showProgress(now time.Duration) {
	c.Outcome, c.Duration = recording.OutcomeRunning, now-c.began
	c.LastEvent = max(c.LastEvent, c.process.latest, c.Request.Last, c.Response.Last)
	if c.gaveUp {
		c.Outcome, c.Detail = recording.OutcomeTimeout, callerLeft
	}
}

// answer finishes a call whose response is whole.
func (c *call) answer(at Point) {
	switch {
	case c.gaveUp:
		c.finish(at, recording.OutcomeTimeout, callerLeft)
	case c.Status == http.StatusGatewayTimeout || c.Status == http.StatusRequestTimeout:
		c.finish(at, recording.OutcomeTimeout, "the function said so")
	case c.Status >= http.StatusInternalServerError:
		c.finish(at, recording.OutcomeError, "")
	default:
		c.finish(at, recording.OutcomeOK, "")
	}
}

// abandon finishes a call whose connection the server has closed.
func (c *call) abandon(at Point) {
	switch {
	case c.hungUp:
		c.finish(at, recording.OutcomeTimeout, callerLeft)
	case c.Status == 0 && slices.ContainsFunc(c.moments, (*moment).isLiveFork):
		c.finish(at, recording.OutcomeUnknown, "the connection was left to a child process")
	case c.Status == 0:
		c.cutShort = true
		c.finish(at, recording.OutcomeError, "the function hung up without an answer")
	default:
		c.cutShort = true
		c.finish(at, recording.OutcomeError, "the function hung up in the middle of its answer")
	}
}

func (c *call) finish(at Point, outcome recording.Outcome, detail string) {
	p := c.process
	c.finished, c.ended, c.Duration = true, at.Time, max(at.Time-c.began, 0)
	c.Outcome, c.Detail, c.changed = outcome, detail, true
	c.LastEvent = max(c.LastEvent, at.Event, c.Request.Last, c.Response.Last)
	i := slices.Index(p.running, c)
	p.running = slices.Delete(p.running, i, i+1)
	copy(p.recent[1:], p.recent[:])
	p.recent[0] = causeOf(c)
	p.tracker.calls--
	p.tracker.hold(c)
}
