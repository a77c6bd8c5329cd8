package traffic

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/recording"
)

// momentSize is about what a moment takes without its text.
const momentSize = 192

// A moment is an entry of a timeline. It may grow, and move to another call.
type moment struct {
	recording.Moment
	owner     cause
	began     time.Duration
	lastEvent uint64
	listed    bool // its owner has it
	waiting   bool // it lasts until now
	forked    bool // it is a child that has run no program of its own
}

// note adds a moment to the call that a thread is working for. It returns nil if there is none.
func (p *Process) note(at Point, kind recording.MomentKind, text string) *moment {
	return p.noteFor(p.blame(at, nil), at, kind, text)
}

func (p *Process) noteFor(owner cause, at Point, kind recording.MomentKind, text string) *moment {
	if owner.alive() == nil {
		return nil
	}
	m := &moment{began: at.Time, lastEvent: at.Event}
	m.Kind, m.Log, m.Event, m.Text = kind, p.log, at.Event, text[:min(len(text), maxText)]
	if m.giveTo(owner); owner.guessed {
		p.thread(at.Thread).doubt(m)
	}
	return m
}

func (m *moment) giveTo(owner cause) {
	m.disown()
	m.owner, m.listed = owner, true
	owner.call.moments = append(owner.call.moments, m)
	m.charge(momentSize + len(m.Text))
	owner.call.trim()
}

func (m *moment) disown() {
	if c := m.owner.alive(); c != nil && m.listed {
		m.charge(-momentSize - len(m.Text))
		i := slices.Index(c.moments, m)
		c.moments = slices.Delete(c.moments, i, i+1)
	}
	m.listed = false
}

// charge tells the owner that the moment has changed, and by how many bytes.
func (m *moment) charge(bytes int) {
	if c := m.owner.alive(); c != nil && m.listed {
		c.bytes, c.changed = c.bytes+bytes, true
		c.process.tracker.timelineBytes += bytes
	}
}

// trim drops moments from the middle: the first say how a call began, and the last how it failed.
func (c *call) trim() {
	for len(c.moments) > maxMoments || c.bytes > maxCallBytes ||
		len(c.moments) > 1 && c.bytes > minCallBytes && c.process.tracker.timelineBytes > maxTimelineBytes {
		c.moments[(len(c.moments)-1)/2].disown()
		c.Omitted++
	}
}

func (m *moment) setText(text string) {
	text = text[:min(len(text), maxText)]
	m.charge(len(text) - len(m.Text))
	if m.Text = text; m.owner.alive() != nil {
		m.owner.call.trim()
	}
}

// extend makes a moment, which may be nil, last until a point in its log.
func (m *moment) extend(at Point) {
	if m != nil {
		m.Duration, m.lastEvent = max(m.Duration, at.Time-m.began), max(m.lastEvent, at.Event)
		m.charge(0)
	}
}

// settle ends the waiting of a moment, which may be nil.
func (m *moment) settle() {
	if m != nil {
		m.waiting = false
	}
}

func (m *moment) isLiveFork() bool { return m.forked && m.waiting }

// Printed reports size bytes that went to one of a recording's streams, of which head is the start.
func (p *Process) Printed(at Point, stream, size int, head []byte) {
	if p.printReply(stream, size) {
		return
	}
	t := p.thread(at.Thread)
	kind, open := recording.MomentStdout, &t.openLines[0]
	if stream != recording.StreamStdout {
		kind, open = recording.MomentStderr, &t.openLines[1]
	}
	owner := p.blame(at, head)
	for line := range bytes.Lines(head) {
		text, whole := bytes.CutSuffix(line, []byte("\n"))
		if whole {
			text = bytes.TrimSuffix(text, []byte("\r"))
		}
		text = text[:min(len(text), maxText)]
		// A line that was left open takes no more once its call is over and its thread has gone on.
		if m := *open; m != nil && (m.owner.running() != nil || m.began >= t.since || len(text) == 0) {
			m.setText(m.Text + string(text))
			m.lastEvent = at.Event
		} else if *open = nil; owner.call != nil {
			*open = p.noteFor(owner, at, kind, string(text))
		}
		if whole {
			*open = nil
		}
	}
	if size > len(head) {
		*open = nil
		p.noteFor(owner, at, kind, fmt.Sprintf("[%d more bytes of this write are only in the replay]", size-len(head)))
	}
}
