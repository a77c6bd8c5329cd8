package upstream

import (
	"net"
	"net/netip"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/reprise-faas/reprise/replay/internal/wire"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

// inventions are the addresses of names that the recording does not resolve, as it had done so long before. They
// are those for benchmarks, and so nobody's.
var inventions = netip.MustParsePrefix("198.19.0.0/16")

// ServeDatagrams answers those that are meant for a peer, until the socket is closed. What expects no answer, as a
// metric does not, is dropped.
func (s *Server) ServeDatagrams(conn net.PacketConn, peer string) {
	for datagram := make([]byte, 1<<16); ; {
		n, from, err := conn.ReadFrom(datagram)
		if err != nil {
			return
		}
		var reply []byte
		if x := wire.ReadQuery(datagram[:n]); x != nil {
			reply = s.resolve(x)
		} else if found := s.known(func(x *wire.Exchange) bool { return samePlace(x.Peer, peer) && string(x.Data) == string(datagram[:n]) }); len(found) > 0 {
			s.use(&wire.Exchange{Protocol: wire.Other, Peer: peer, Data: found[0].Data}, found[0])
			reply = found[0].Reply
		}
		if len(reply) > 0 {
			_, _ = conn.WriteTo(reply, from)
		}
	}
}

func (s *Server) resolve(x *wire.Exchange) []byte {
	var query, reply dnsmessage.Message
	_ = query.Unpack(x.Data) // as ReadQuery has
	m, question := s.find(x), query.Questions[0]
	switch {
	case m.Exchange != nil && m.Ending != wire.Answered:
		reply.RCode = dnsmessage.RCodeServerFailure
	case m.Exchange != nil && reply.Unpack(m.Reply) == nil && (m.source != script.Borrowed || reply.RCode == dnsmessage.RCodeSuccess):
	case question.Type == dnsmessage.TypeA:
		// Whatever is then asked of that address is what the recording may lack.
		header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
		m, reply = emulated, dnsmessage.Message{Answers: []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: s.invent(x.Statement).As4()}}}}
	case question.Type == dnsmessage.TypeAAAA:
		m, reply = emulated, dnsmessage.Message{}
	default:
		m, reply = match{}, dnsmessage.Message{Header: dnsmessage.Header{RCode: dnsmessage.RCodeNameError}}
	}
	s.use(x, m)
	reply.ID, reply.Questions, reply.Response, reply.RecursionDesired, reply.RecursionAvailable = query.ID, query.Questions, true, true, true
	reply.Truncated = false
	packed, _ := reply.Pack()
	return packed
}

func (s *Server) invent(name string) netip.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.invented[name]; !ok {
		address, n := inventions.Addr().As4(), len(s.invented)+1
		address[2], address[3] = byte(n>>8), byte(n)
		s.invented[name] = netip.AddrFrom4(address)
	}
	return s.invented[name]
}
