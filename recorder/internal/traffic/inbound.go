package traffic

import (
	"bytes"
	"slices"

	"github.com/reprise-faas/reprise/recording"
)

// An inbound connection is one on which the guest is the server.
type inbound struct {
	process             *Process
	requests, responses stream
	calls               []*call // under way, in the order in which they are answered
	reading             *call   // the last of them, while its request goes on
	answering           bool    // the first of them has the head of its response
	deaf                bool    // no more requests are looked for
}

func newInbound(p *Process) *inbound {
	return &inbound{process: p, responses: stream{responses: true}}
}

func (c *inbound) idle() bool { return len(c.calls) == 0 && c.requests.state == between }

func (c *inbound) implausible() bool { return !c.requests.spoken && c.requests.state == between }

func (c *inbound) received(b *buffer) Reference {
	if !c.requests.spoken && isMultiplexedOrEncrypted(b.seen) {
		c.deaf = true
	}
	for !c.deaf {
		found := c.requests.next(b)
		if found == headEnded {
			c.open()
			c.requests.expectBody(false)
		}
		if c.reading != nil {
			c.reading.Request, c.reading.requested = c.requests.span, c.requests.last.Time
		}
		if found == exhausted {
			break
		} else if found != headEnded {
			c.reading = nil
		}
	}
	if len(c.calls) > 0 {
		c.process.readFor(b.at, c.calls[0])
	}
	return Reference{}
}

func isMultiplexedOrEncrypted(start []byte) bool {
	return bytes.HasPrefix(start, []byte("\x16\x03")) || bytes.HasPrefix(start, []byte("PRI * HTTP/2"))
}

func (c *inbound) open() {
	if c.reading != nil {
		return // it was answered before its head had ended
	}
	if c.answering && c.responses.mayHaveEnded() {
		c.responses.end()
		c.answered(c.responses.last)
	}
	if c.process.tracker.calls >= maxCalls {
		c.deaf = true // or responses would be paired with the wrong requests
		return
	}
	c.reading = c.process.open(&c.requests.head, c.requests.first, c.requests.last.Thread)
	c.reading.Request = c.requests.span
	c.calls = append(c.calls, c.reading)
}

func (c *inbound) sent(b *buffer) {
	if len(c.calls) == 0 && c.requests.state == inFields && !c.deaf {
		c.open() // the server refuses a head before its end
		c.deaf = true
	}
	for len(c.calls) > 0 {
		call, h := c.calls[0], &c.responses.head
		found := c.responses.next(b)
		if found == headEnded && h.interim() {
			c.responses.skipMessage()
			continue
		}
		if found == headEnded {
			c.responses.expectBody(h.bodiless(call.Method))
			c.answering, call.Status = true, h.status
			if call.CallID == "" {
				call.CallID = string(h.callID)
			}
		}
		if c.answering && c.responses.span != call.Response {
			call.Response, call.changed = c.responses.span, true
			c.process.wroteFor(b.at, call)
		}
		switch {
		case found == exhausted:
			return
		case found == messageEnded && c.answering:
			switches := h.switches(call.Method)
			if c.answered(c.responses.last); switches {
				c.deaf = true
				c.loseTrack(b.at, "the connection went over to another protocol")
			}
		case found == obscured:
			c.loseTrack(b.at, "its response was in the middle of a large write")
		case found == garbled && c.answering:
			c.pop().finish(b.at, recording.OutcomeError, "the chunks of its response are malformed")
		}
	}
}

// answered finishes the first call.
func (c *inbound) answered(at Point) {
	c.pop().answer(at)
	if len(c.calls) > 0 {
		c.process.turnTo(at, cause{call: c.calls[0], generation: c.calls[0].generation, guessed: true})
	}
}

func (c *inbound) pop() *call {
	first := c.calls[0]
	c.calls, c.answering = slices.Delete(c.calls, 0, 1), false
	if first == c.reading {
		c.reading, c.requests.doubtful = nil, true
	}
	return first
}

func (c *inbound) loseTrack(at Point, why string) {
	for len(c.calls) > 0 {
		c.pop().finish(at, recording.OutcomeUnknown, why)
	}
}

func (c *inbound) hungUp(at Point) {
	if c.answering && c.responses.mayHaveEnded() {
		c.responses.end()
		c.answered(c.responses.last)
	}
	for _, call := range c.calls {
		if call.hungUp {
			continue
		}
		call.hungUp = true
		if call == c.reading || at.Time-call.requested > halfCloseWithin {
			call.gaveUp, call.changed, call.due = true, true, min(call.due, at.Time+holdFor)
		}
	}
}

func (c *inbound) shutDown(at Point) {
	if c.answering && (c.responses.state == untilClose || c.responses.mayHaveEnded()) {
		c.answered(at)
	}
	for len(c.calls) > 0 {
		c.pop().abandon(at)
	}
	c.deaf = true
}

func (c *inbound) closed(at Point) { c.shutDown(at) }

func (c *inbound) processEnded(at Point, cleanly bool) {
	if c.answering && (cleanly && c.responses.state == untilClose || c.responses.mayHaveEnded()) {
		c.answered(at)
	}
}
