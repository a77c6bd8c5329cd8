package traffic

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/objects"
	"github.com/reprise-faas/reprise/recording"
)

// A Reference says that bytes which came in are part of an object, and need not be copied.
type Reference struct {
	// If Size is positive, data[Skip:][:Size] are the bytes of the Object source Name from Offset on.
	Skip, Size int
	Name       string
	Offset     uint64
	Remaining  int64 // bytes of it that follow on this connection
}

// An outbound connection is one on which the guest is the client.
type outbound struct {
	process *Process
	peer    netip.AddrPort
	sought  bool   // FindPeer has been asked
	name    string // empty if the connection was not seen to be made

	requests, responses stream
	exchanges           []*exchange // under way, in the order in which they are answered
	writing             *exchange   // the last of them, while its request goes on
	answering           bool        // the first of them has the head of its response

	opaque bool    // it does not carry HTTP, or no longer
	talk   *moment // the connecting, and then what goes on while it is opaque

	// object is the rest of a body that is referred to. It is a promise to the supervisor, and so is
	// kept even if the parser gives up.
	object Reference
}

// An exchange is an outbound request and its response.
type exchange struct {
	method, target string
	fields         string // empty if they are not all known
	payload        int64
	sizeUnknown    bool    // of the object that it writes
	moment         *moment // nil if no call caused it
}

func newOutbound(p *Process, peer netip.AddrPort, name string) *outbound {
	keep := p.tracker.config.Objects != nil
	return &outbound{
		process: p, peer: peer, name: name,
		requests: stream{keepFields: keep}, responses: stream{responses: true, keepFields: keep},
	}
}

func (c *outbound) idle() bool { return len(c.exchanges) == 0 && c.object.Remaining == 0 }

func (c *outbound) implausible() bool {
	return !c.requests.spoken && (c.opaque || c.requests.state == between)
}

func (c *outbound) sent(b *buffer) {
	size := b.size()
	for !c.opaque {
		found := c.requests.next(b)
		if found == garbled || found == obscured || found == headEnded && len(c.exchanges) == maxExchanges {
			c.giveUp(b.at)
			break
		}
		if found == headEnded {
			c.open()
			c.requests.expectBody(false)
		}
		if e := c.writing; e != nil {
			if e.payload = c.requests.payload; e.moment != nil {
				e.moment.Sent = c.requests.size()
				e.moment.extend(c.requests.last)
			}
		}
		switch found {
		case exhausted:
			return
		case messageEnded:
			c.writing = nil
		}
	}
	c.say(b.at, size)
}

func (c *outbound) open() {
	h := &c.requests.head
	e := &exchange{method: h.method, target: string(h.target)}
	if !h.abridged {
		e.fields = string(h.fields)
	}
	c.writing, c.exchanges = e, append(c.exchanges, e)

	// An event loop may do other work between connecting and sending, so the former tells more.
	if c.talk != nil && c.talk.owner.running() != nil {
		e.moment = c.talk
	} else {
		if c.talk != nil {
			c.talk.disown() // that call made no use of the connection
		}
		e.moment = c.process.note(c.requests.first, recording.MomentHTTP, "")
	}
	if c.talk = nil; e.moment == nil {
		return
	}
	if e.moment.owner.guessed {
		ids := slices.Concat(h.callID, []byte(" "), h.traceparent)
		if named := c.process.namedIn(ids, c.requests.first.Time); named != nil {
			e.moment.giveTo(causeOf(named))
		}
	}
	url := e.target
	if strings.HasPrefix(url, "/") && len(h.host) > 0 {
		url = "http://" + string(h.host) + url
	} else if strings.HasPrefix(url, "/") {
		url = "http://" + c.name + url
	}
	e.moment.Kind, e.moment.waiting = recording.MomentHTTP, true
	e.moment.setText(e.method + " " + url)
}

func (c *outbound) received(b *buffer) Reference {
	size := b.size()
	ref := c.refer(0, size)
	for !c.opaque && (b.size() > 0 || c.answering) {
		if len(c.exchanges) == 0 {
			c.giveUp(b.at)
			break
		}
		e, h := c.exchanges[0], &c.responses.head
		found := c.responses.next(b)
		if found == headEnded && h.interim() {
			c.responses.skipMessage()
			continue
		}
		if found == headEnded {
			c.responses.expectBody(h.bodiless(e.method))
			c.answering = true
			if c.examine(e); ref.Size == 0 {
				ref = c.refer(size-b.size(), b.size())
			} else {
				c.refer(0, b.size()) // only one can be reported, so this much of the second is copied
			}
		}
		if m := e.moment; m != nil && c.answering {
			if m.Status, m.Received = h.status, c.responses.size(); len(h.invocation) > 0 {
				m.Invocation = parseID(h.invocation)
			}
			m.extend(b.at)
			c.process.follow(b.at, m)
		}
		switch found {
		case exhausted:
			return ref
		case messageEnded:
			if c.pop(); h.switches(e.method) {
				c.giveUp(b.at)
			}
		case garbled, obscured:
			c.giveUp(b.at)
		}
	}
	if c.opaque && c.talk != nil {
		c.hear(b.at, size)
	}
	return ref
}

// refer takes up to size bytes of the current object.
func (c *outbound) refer(skip, size int64) Reference {
	size = min(size, c.object.Remaining)
	if size == 0 {
		return Reference{}
	}
	c.object.Remaining -= size
	ref := c.object
	ref.Skip, ref.Size = int(skip), int(size)
	c.object.Offset += uint64(size)
	return ref
}

// examine asks whether the exchange whose response has just begun is with S3.
func (c *outbound) examine(e *exchange) {
	examiner, h := c.process.tracker.config.Objects, &c.responses.head
	if examiner == nil || !h.amazon || h.abridged || e.fields == "" {
		return
	}
	if find := c.process.tracker.config.FindPeer; find != nil && c.name == "" && !c.sought {
		c.peer, c.sought = find(c.process.log, c.process.buffer.fd), true
	}
	verdict := examiner.Examine(objects.Exchange{
		Peer: c.peer, Method: e.method, Target: e.target, Request: parseHeader(e.fields),
		Status: h.status, Response: parseHeader(string(h.fields)),
	})
	if verdict.Use == nil {
		return
	}
	use := *verdict.Use
	if verdict.Name != "" && c.responses.state == inBody {
		c.object = Reference{Name: verdict.Name, Offset: uint64(use.Offset), Remaining: h.length}
	}
	if e.moment == nil {
		return
	}
	if e.moment.Kind, e.moment.Object = recording.MomentObjectRead, &use; verdict.Writes {
		// The body that completes an upload is a list of its parts.
		completes := e.method == http.MethodPost && strings.Contains(e.target, "uploadId=")
		e.moment.Kind, e.sizeUnknown = recording.MomentObjectWrite, use.Size == 0 && !completes
	}
}

func (c *outbound) pop() {
	e := c.exchanges[0]
	c.exchanges, c.answering = slices.Delete(c.exchanges, 0, 1), false
	if e == c.writing {
		c.writing, c.requests.doubtful = nil, true
	}
	if e.sizeUnknown {
		e.moment.Object.Size = e.payload
	}
	e.moment.settle()
}

// giveUp stops looking for HTTP. Finding the place again could pair a response with the wrong
// request, and so refer to the wrong object.
func (c *outbound) giveUp(at Point) {
	for c.opaque = true; len(c.exchanges) > 0; c.pop() {
		c.exchanges[0].moment.extend(at)
	}
}

// say notes bytes that went out in another protocol. All that one call exchanges is one moment.
func (c *outbound) say(at Point, size int64) {
	if c.name == "" {
		return
	}
	if m := c.talk; m == nil || m.owner.running() == nil || !m.waiting && c.process.blame(at, nil).call != m.owner.call {
		m.settle()
		c.talk = c.process.note(at, recording.MomentConnection, c.name)
	}
	if m := c.talk; m != nil {
		m.Sent, m.waiting = m.Sent+size, true
		m.extend(at)
	}
}

func (c *outbound) hear(at Point, size int64) {
	if m := c.talk; m.owner.running() != nil {
		m.Received, m.waiting = m.Received+size, false
		m.extend(at)
		c.process.follow(at, m)
	}
}

func (c *outbound) hungUp(at Point) {
	if c.talk != nil && c.talk.waiting {
		c.talk.extend(at)
		c.talk.settle()
	}
	if len(c.exchanges) > 0 {
		c.process.follow(at, c.exchanges[0].moment)
	}
	c.giveUp(at)
}

func (c *outbound) shutDown(Point) {}

func (c *outbound) closed(at Point) {
	// Resolvers connect to port 0 to learn which address they would have.
	if m := c.talk; m != nil && m.Sent+m.Received == 0 && c.peer.IsValid() && c.peer.Port() == 0 {
		m.disown()
	}
	c.hungUp(at)
}

func (c *outbound) processEnded(Point, bool) {}
