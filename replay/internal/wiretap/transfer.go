//go:build linux && amd64

package wiretap

import (
	"bytes"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/unseal"
	"github.com/reprise-faas/reprise/replay/internal/wire"
)

func (t *Tap) outbound(talk *wire.Conversation) *socket {
	s := &socket{talk: talk}
	talk.Asked = func(x *wire.Exchange) {
		if s.held = x; s.isConnected || x.Protocol != wire.Other {
			t.ask(s, x)
		}
	}
	return s
}

func (t *Tap) ask(s *socket, x *wire.Exchange) {
	if s.held = nil; t.Asked != nil {
		t.Asked(x, s.turn)
	}
}

func (t *Tap) transfer(th *thread, at wire.Stamp, f *recording.Effect) {
	fd, outward := int32(f.Offset), f.Op == recording.Sent
	s, known := t.sockets[fd]
	if !known {
		s = t.recognise(at, fd, outward, t.guest.Bytes(f.Addr, int(min(f.Size, 64))))
	}
	switch {
	case s == nil:
	case s.inbound && outward:
		delete(t.open, s.turn)
		th.turn = s.turn
	case s.inbound:
		if !t.open[s.turn] && wire.IsRequest(t.guest.Bytes(f.Addr, int(min(f.Size, 32)))) {
			s.turn, t.open[at.Event] = at.Event, true
		}
		th.turn = s.turn
	default:
		// An event loop may do other work between connecting and sending, so the former tells more.
		if first := s.talk.Whole && s.talk.Protocol() == ""; !outward && t.open[s.turn] {
			th.turn = s.turn
		} else if outward && (!first || !t.open[s.turn]) {
			s.turn = th.turn
		}
		t.pass(s, at, outward, t.guest.Bytes(f.Addr, int(f.Size)))
	}
}

// recognise takes up a descriptor whose origin was not seen.
func (t *Tap) recognise(at wire.Stamp, fd int32, outward bool, start []byte) (s *socket) {
	const lastStandard = 2
	switch {
	case !outward && wire.IsRequest(start), outward && bytes.HasPrefix(start, []byte("HTTP/1.")):
		s = &socket{inbound: true}
	case !outward:
		return nil // the rest of an exchange whose beginning was missed
	case fd > lastStandard:
		if s = t.outbound(new(wire.Conversation)); t.PeerAt != nil {
			s.talk.Peer = t.PeerAt(at.Event)
		}
	}
	t.sockets[fd] = s
	return s
}

func (t *Tap) pass(s *socket, at wire.Stamp, outward bool, b []byte) {
	const mostHeld = 1 << 20
	if outward && s.sealed == nil && (unseal.IsHello(b) || !s.talk.Whole && !s.spoken && unseal.IsData(b)) {
		s.sealed, s.talk.TLS, s.isConnected = unseal.NewConnection[wire.Stamp](t.ring), true, true
		s.talk.Whole = s.talk.Whole || unseal.IsHello(b)
		s.sealed.Plain = func(outward bool, at wire.Stamp, text []byte) { t.say(s, at, outward, text) }
	}
	if s.spoken = true; s.sealed == nil {
		if s.held == nil || !outward || len(s.held.Data) < mostHeld {
			t.say(s, at, outward, b)
		}
		return
	}
	wasSealed := s.sealed.Sealed()
	if s.sealed.Add(outward, at, b); !outward && wasSealed && s.talk.Protocol() == "" && !s.unreadable {
		s.unreadable = true
		t.ask(s, &wire.Exchange{Protocol: wire.Other, Peer: s.talk.Peer, TLS: true, Asked: at, Lacks: wire.LacksKey})
	}
}

func (t *Tap) say(s *socket, at wire.Stamp, outward bool, text []byte) {
	if outward {
		s.talk.Sent(at, text)
	} else {
		if s.isConnected = true; s.held != nil {
			t.ask(s, s.held)
		}
		s.talk.Received(at, text)
	}
	if t.Said != nil && (s.isConnected || s.talk.Protocol() != wire.Other) {
		t.Said(s.talk, outward, at, text)
	}
}
