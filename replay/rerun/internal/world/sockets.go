//go:build linux && amd64

package world

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/replay/rerun/internal/upstream"
)

// sockets leads the program's connections to the upstream, and knows where the program listens.
type sockets struct {
	upstream  *upstream.Server
	tcp       *net.TCPListener
	local     *net.UnixListener
	datagrams map[string]bool // the peers that are served

	mu      sync.Mutex
	doors   []door
	changed chan struct{} // tells of a new one
}

// A door is a socket on which the program listens.
type door struct {
	network, address string
	port             int
	process          *process
	fd               int
}

const localName = "@reprise-upstream"

func newSockets(u *upstream.Server) (_ *sockets, err error) {
	s := &sockets{upstream: u, datagrams: map[string]bool{}, changed: make(chan struct{}, 1)}
	// All addresses here are those of the sandbox's own network namespace.
	if s.tcp, err = net.ListenTCP("tcp", &net.TCPAddr{}); err != nil {
		return nil, err
	}
	s.local, err = net.ListenUnix("unix", &net.UnixAddr{Name: localName})
	s.expectDatagrams(nameServer + ":53")
	return s, err
}

func (s *sockets) expectDatagrams(peer string) {
	const most = 256
	if address, err := netip.ParseAddrPort(peer); err != nil || address.Port() == 0 || s.datagrams[peer] || len(s.datagrams) == most {
		return
	}
	s.datagrams[peer] = true
	if conn, err := net.ListenPacket("udp", peer); err == nil { // or else the program has the port itself
		go s.upstream.ServeDatagrams(conn, peer)
	}
}

func errnoOf(err error) answer {
	errno, _ := errors.AsType[unix.Errno](err)
	return answer{errno: errno}
}

// connect connects the program's socket to the upstream's listener, in place of its peer.
func (s *sockets) connect(p *process, fd int, peer string) answer {
	socket, err := p.descriptor(fd)
	if err != nil {
		return errnoOf(err)
	}
	defer unix.Close(socket)
	address, _ := netip.ParseAddrPort(peer)
	family, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN)
	kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE)
	_, unconnected := unix.Getpeername(socket)
	switch {
	case family == unix.AF_UNIX && isBoundHere(peer), unconnected == nil && kind == unix.SOCK_STREAM, peer == "", s.isDoor(address):
		return goOn
	case family != unix.AF_UNIX && kind != unix.SOCK_STREAM:
		s.expectDatagrams(peer)
		return goOn
	}
	if errno := s.upstream.Refusal(peer); errno != 0 {
		return answer{errno: errno}
	}
	var listener interface {
		net.Listener
		SetDeadline(time.Time) error
	} = s.tcp
	port, ip := s.tcp.Addr().(*net.TCPAddr).Port, address.Addr()
	var to unix.Sockaddr
	switch {
	case family == unix.AF_UNIX && (kind != unix.SOCK_STREAM || !s.upstream.Expects(peer)):
		return answer{errno: unix.ENOENT}
	case family == unix.AF_UNIX:
		listener, to = s.local, &unix.SockaddrUnix{Name: localName}
	case family == unix.AF_INET && ip.Is4():
		to = &unix.SockaddrInet4{Port: port, Addr: ip.As4()}
	case ip.Is4():
		to = &unix.SockaddrInet6{Port: port, Addr: ip.As16()}
	default:
		to = &unix.SockaddrInet6{Port: port, Addr: netip.IPv6Loopback().As16()}
	}
	err = unix.Connect(socket, to)
	if err == nil || err == unix.EINPROGRESS || err == unix.EINTR {
		_ = listener.SetDeadline(time.Now().Add(time.Second))
		if conn, err := listener.Accept(); err == nil {
			go s.upstream.Serve(conn, peer)
		}
	}
	if err == unix.EINTR {
		err = nil
	}
	return errnoOf(err)
}

// isBoundHere reports whether a process of the sandbox has a local socket of some name. Any other is the machine's.
func isBoundHere(name string) bool {
	table, _ := os.ReadFile("/proc/self/net/unix")
	return strings.HasPrefix(name, "@") || strings.Contains(string(table), " "+name+"\n")
}

func (s *sockets) isDoor(address netip.AddrPort) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return (address.Addr().IsLoopback() || address.Addr().IsUnspecified()) && slices.ContainsFunc(s.doors, func(d door) bool {
		own, _ := netip.ParseAddrPort(d.address)
		return d.port == int(address.Port()) && (own.Addr().IsLoopback() || own.Addr().IsUnspecified())
	})
}

// listen does so for the program, since only then does a socket that was not bound have a port.
func (s *sockets) listen(p *process, fd, backlog int) answer {
	socket, err := p.descriptor(fd)
	if err != nil {
		return errnoOf(err)
	}
	defer unix.Close(socket)
	if err := unix.Listen(socket, backlog); err != nil {
		return errnoOf(err)
	}
	d := door{network: "tcp", process: p, fd: fd}
	switch own, _ := unix.Getsockname(socket); own := own.(type) {
	case *unix.SockaddrInet4:
		d.port, d.address = own.Port, netip.AddrPortFrom(netip.AddrFrom4(own.Addr), uint16(own.Port)).String()
	case *unix.SockaddrInet6:
		d.port, d.address = own.Port, netip.AddrPortFrom(netip.AddrFrom16(own.Addr).Unmap(), uint16(own.Port)).String()
	case *unix.SockaddrUnix:
		d.network, d.address = "unix", name{own.Name, p.pid}.absolute()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.doors = append(s.doors, d)
	select {
	case s.changed <- struct{}{}:
	default:
	}
	return answer{}
}

// find returns the door with a port; or else the first, if there is any, and that this is not the one.
func (s *sockets) find(port int) (d *door, exact bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.doors, func(d door) bool { return d.port == port && port != 0 }); i >= 0 {
		return new(s.doors[i]), true
	} else if i := slices.IndexFunc(s.doors, func(d door) bool { return d.port != 0 }); len(s.doors) > 0 {
		return new(s.doors[max(i, 0)]), false
	}
	return nil, false
}

func (s *sockets) forgetDoors() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.doors = nil
}

// hasWaiting reports whether a connection has yet to be accepted.
func (d *door) hasWaiting() bool {
	socket, err := d.process.descriptor(d.fd)
	if err != nil {
		return false
	}
	defer unix.Close(socket)
	listens, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLIN}}, 0)
	return listens == 1 && n > 0
}
