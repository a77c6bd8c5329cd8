//go:build linux && amd64

package transcribe

import (
	"bytes"
	"slices"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/wire"
	"github.com/reprise-faas/reprise/replay/internal/wiretap"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

// A window is a stretch of a log that is being transcribed.
type window struct {
	*script.Stretch
	call     *script.Case // nil for a start, and for a child
	turn     wiretap.Turn // 0 if all of the stretch is its own
	child    bool
	labels   *script.Labeller
	files    *files
	children []uint32

	begun, closed     bool
	failure           error
	request, response bytes.Buffer
	spans             [2]recording.Span // what is left of those

	generators generators
}

func newWindow(c *script.Case) *window {
	c.Stretch = script.Stretch{}
	return &window{Stretch: &c.Stretch, call: c, turn: c.Call.Request.First, spans: [2]recording.Span{c.Call.Request, c.Call.Response}}
}

// owns reports whether what is done for some request may be done for this window's. After a timer or on a worker,
// a thread seems to be working for one that is over.
func (w *window) owns(tap *wiretap.Tap, turn wiretap.Turn) bool {
	return w.turn == 0 || turn == w.turn || !tap.IsOpen(turn) && (tap.IsOpen(w.turn) || tap.Open() == 0)
}

// see takes the event that has just been played.
func (w *window) see(l *listener) {
	e := l.event
	if !w.begun && !w.child {
		w.Began = l.time
	}
	w.begun = true
	w.Overlaps = w.Overlaps || w.turn != 0 && (l.tap.Open() > 1 || l.tap.Open() == 1 && !l.tap.IsOpen(w.turn))
	switch turn, _ := l.tap.Owner(e.Thread); {
	case e.Kind == recording.Gap, l.guest == nil && e.Kind.Arrives():
		w.failure = errGap
	case e.Kind == recording.Preempt:
		w.Jumps = true
	case e.Kind == recording.Child && e.Number != 0 && w.owns(&l.tap, turn):
		w.children = append(w.children, e.Number)
	}
	if w.turn == 0 || l.guest == nil {
		return
	}
	for _, f := range e.Effects {
		span, to := &w.spans[0], &w.request
		if f.Op == recording.Sent {
			span, to = &w.spans[1], &w.response
		} else if f.Op != recording.Received {
			continue
		}
		if span.Size > 0 && int32(f.Offset) == span.Descriptor && l.number >= span.First && l.number <= span.Last {
			skipped := min(uint64(span.Skip), f.Size)
			size := min(uint64(span.Size), f.Size-skipped, wire.MaxMessage)
			span.Skip, span.Size = span.Skip-int64(skipped), span.Size-int64(size)
			to.Write(l.guest.Bytes(f.Addr+skipped, int(size)))
		}
	}
}

// awaits reports whether the call has asked something that has yet to be answered.
func (w *window) awaits() bool {
	return slices.ContainsFunc(w.Answers, func(a script.Answer) bool { return a.Ending == wire.Waiting && a.Protocol != wire.Other })
}

// conclude completes the case.
func (w *window) conclude() {
	c := w.call
	c.Reads, c.Writes = w.files.whole(), w.files.written()
	// The recorder is sure of what it has put on a timeline if the call had a thread to itself.
	sure := slices.ContainsFunc(c.Call.Timeline, func(m recording.Moment) bool { return m.Kind != recording.MomentStall }) &&
		!slices.ContainsFunc(c.Call.Timeline, func(m recording.Moment) bool { return m.Guessed })
	for i := range c.Answers {
		if a := &c.Answers[i]; !c.Overlaps || a.Child || a.Claim == script.Likely && sure {
			a.Claim = script.Own
		}
	}
	if c.Request = w.request.Bytes(); c.Call.Stream != 0 {
		_, body, _ := bytes.Cut(w.response.Bytes(), []byte("\r\n\r\n"))
		if c.Call.Status != 0 {
			c.Response = &wire.Response{Status: c.Call.Status, Body: body}
		}
		return
	}
	var r wire.Reader
	r.Add(w.response.Bytes())
	if p, whole, _ := r.Response(c.Call.Method); whole || r.EndsByClosing() || c.Call.Response.Unseen > 0 {
		c.Response = p
	}
}
