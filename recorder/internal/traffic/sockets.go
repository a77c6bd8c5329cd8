package traffic

import "net/netip"

// A connection is inbound or outbound.
type connection interface {
	received(*buffer) Reference
	sent(*buffer)
	hungUp(Point)
	shutDown(Point)
	closed(Point)
	processEnded(at Point, cleanly bool)
	idle() bool        // nothing is lost if it is forgotten
	implausible() bool // it has had nothing that could be a request
}

// A socket is a connection that a process has descriptors for.
type socket struct {
	connection
	descriptors int
	presumed    bool // it was not seen to be made, and looked like HTTP
}

// Accepted reports a new inbound connection.
func (p *Process) Accepted(at Point, fd int32) {
	p.attach(at, fd, &socket{connection: newInbound(p)})
}

// Connected reports an outbound connection, which may still be in progress. Name is for printing.
func (p *Process) Connected(at Point, fd int32, peer netip.AddrPort, name string) {
	if s := p.sockets[fd]; s != nil {
		if c, ok := s.connection.(*outbound); ok && c.name == name && !c.opaque && !c.requests.spoken {
			return // asking again is a way to learn whether it has been made
		}
	}
	c := newOutbound(p, peer, name)
	if p.attach(at, fd, &socket{connection: c}) {
		c.say(at, 0)
	}
}

// Duplicated reports that duplicate now stands for what fd does.
func (p *Process) Duplicated(at Point, fd, duplicate int32) {
	if s := p.sockets[fd]; s == nil {
		p.Closed(at, duplicate)
	} else if fd != duplicate {
		p.attach(at, duplicate, s)
	}
}

// Closed reports that a descriptor is gone.
func (p *Process) Closed(at Point, fd int32) {
	p.readsBody = p.readsBody && fd != stdin
	if s := p.sockets[fd]; s != nil && p.detach(fd, s) {
		s.closed(at)
	}
}

// ShutDown reports that the guest has closed the sending side of a connection.
func (p *Process) ShutDown(at Point, fd int32) {
	if s := p.sockets[fd]; s != nil {
		s.shutDown(at)
	}
}

// HungUp reports that a read found the end, or that a read or a write found the peer gone.
func (p *Process) HungUp(at Point, fd int32) {
	if s := p.sockets[fd]; s != nil {
		s.hungUp(at)
	}
}

// Received reports size bytes that came in on a socket or a pipe. Data is nil if they were left out.
func (p *Process) Received(at Point, fd int32, size int, data []byte) (ref Reference) {
	if p.readBody(at, fd, size, data != nil) {
		return ref
	}
	if s := p.transfer(at, fd, false, size, data, nil); s != nil {
		ref = s.received(&p.buffer)
		p.reconsider(fd, s)
	}
	return ref
}

// Sent reports one buffer that went out. Head is its start, and tail its last 8 bytes if head is not
// all of it. Both are nil if it never was in memory.
func (p *Process) Sent(at Point, fd int32, size int, head, tail []byte) {
	if s := p.transfer(at, fd, true, size, head, tail); s != nil {
		s.sent(&p.buffer)
		p.reconsider(fd, s)
	}
}

// transfer fills the buffer, and returns the socket that it is for, if any. A descriptor of unknown
// origin becomes one when a request could be starting on it.
func (p *Process) transfer(at Point, fd int32, outward bool, size int, head, tail []byte) *socket {
	if size <= 0 {
		return nil
	}
	p.buffer.reset(at, fd, outward, size, head, tail)
	s := p.sockets[fd]
	if s != nil || !couldBeRequest(p.buffer.seen) {
		return s
	}
	if s = (&socket{presumed: true}); outward {
		s.connection = newOutbound(p, netip.AddrPort{}, "")
	} else {
		s.connection = newInbound(p)
	}
	if !p.attach(at, fd, s) {
		return nil
	}
	return s
}

func (p *Process) reconsider(fd int32, s *socket) {
	if s.presumed && s.implausible() {
		p.detach(fd, s)
	}
}

func (p *Process) attach(at Point, fd int32, s *socket) bool {
	s.descriptors++ // first, as fd may be one of its own
	p.Closed(at, fd)
	if p.tracker.descriptors >= maxDescriptors && !p.tracker.forgetIdle() {
		s.descriptors--
		return false
	}
	p.sockets[fd] = s
	p.tracker.descriptors++
	return true
}

func (p *Process) detach(fd int32, s *socket) (wasLast bool) {
	delete(p.sockets, fd)
	p.tracker.descriptors--
	s.descriptors--
	return s.descriptors == 0
}

// forgetIdle makes room for a descriptor. It tries only a few, which maps give it at random.
func (t *Tracker) forgetIdle() bool {
	tries := 64
	for _, p := range t.processes {
		for fd, s := range p.sockets {
			if s.idle() {
				p.detach(fd, s)
				return true
			}
			if tries--; tries == 0 {
				return false
			}
		}
	}
	return false
}

func (p *Process) forgetSockets() {
	p.tracker.descriptors -= len(p.sockets)
	clear(p.sockets)
}
