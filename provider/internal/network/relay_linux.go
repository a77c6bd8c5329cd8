package network

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	resolverFile = "/etc/resolv.conf"

	dialPatience  = 30 * time.Second
	queryPatience = 5 * time.Second
	// Each relayed connection takes several of the platform's descriptors.
	maxConnections = 1024 // of one replica, on one port
	maxQueries     = 256  // at once
	maxDatagram    = 4096
)

func listenTCP(address netip.AddrPort) (net.Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // it does not tell a connection's first destination
	return config.Listen(context.Background(), "tcp4", address.String())
}

// relayAll makes each connection anew from the machine's namespace, to where route says.
func relayAll(l net.Listener, route func(*net.TCPConn) (to netip.AddrPort, allowed bool)) {
	var mu sync.Mutex
	open := map[netip.Addr]int{}
	count := func(peer netip.Addr, change int) int {
		mu.Lock()
		defer mu.Unlock()
		if open[peer] += change; open[peer] == 0 {
			delete(open, peer)
		}
		return open[peer]
	}
	for {
		accepted, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // for descriptors to come free
			continue
		}
		go func() {
			from := accepted.(*net.TCPConn)
			peer := from.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()
			defer count(peer, -1)
			to, allowed := route(from)
			if count(peer, 1) > maxConnections || !allowed || relay(from, to) != nil {
				_ = from.SetLinger(0) // a reset, since it is too late for a refusal
			}
			_ = from.Close()
		}()
	}
}

func relay(from *net.TCPConn, address netip.AddrPort) error {
	dialer := net.Dialer{Timeout: dialPatience}
	to, err := dialer.DialTCP(context.Background(), "tcp", netip.AddrPort{}, address)
	if err != nil {
		return err
	}
	defer to.Close()
	results := make(chan error, 2)
	pass := func(destination, source *net.TCPConn) {
		_, err := io.Copy(destination, source)
		if err == nil {
			_ = destination.CloseWrite() // a peer that has gone shows in the other direction
		}
		results <- err
	}
	go pass(to, from)
	go pass(from, to)
	if err = <-results; err == nil {
		return <-results
	}
	// The other direction may still have an answer to deliver, such as a refusal of an upload.
	select {
	case other := <-results:
		return errors.Join(err, other)
	case <-time.After(time.Second):
		return err
	}
}

// originalDestination returns where a redirected connection was meant to go, or no address.
func originalDestination(conn *net.TCPConn) (to netip.AddrPort) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			// There is no getter for a sockaddr_in, and this one's first member is as long.
			if got, err := unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST); err == nil {
				to = netip.AddrPortFrom(netip.AddrFrom4([4]byte(got.Multiaddr[4:8])), binary.BigEndian.Uint16(got.Multiaddr[2:4]))
			}
		})
	}
	return to
}

// nameServer returns the machine's first. The file is read each time, as it may change.
func nameServer() (netip.AddrPort, bool) {
	text, _ := os.ReadFile(resolverFile)
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
			if address, err := netip.ParseAddr(fields[1]); err == nil {
				return netip.AddrPortFrom(address, dnsPort), true
			}
		}
	}
	return netip.AddrPort{}, false
}

// relayQueries passes DNS datagrams on, and their answers back.
func relayQueries(conn *net.UDPConn, server func() (netip.AddrPort, bool)) {
	slots := make(chan struct{}, maxQueries)
	for {
		buffer := make([]byte, maxDatagram)
		n, asker, err := conn.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			if to, ok := server(); ok && err == nil {
				_, _ = conn.WriteToUDPAddrPort(ask(to, buffer, n), asker) // the asker tries again
			}
		}()
	}
}

// ask sends the start of a buffer, and returns the answer, or the query marked as failed.
func ask(server netip.AddrPort, buffer []byte, size int) []byte {
	if conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(server)); err == nil {
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(queryPatience))
		if _, err := conn.Write(buffer[:size]); err == nil {
			if n, err := conn.Read(buffer); err == nil {
				return buffer[:n]
			}
		}
	}
	const isResponse, serverFailure = 0x80, 2
	buffer[2], buffer[3] = buffer[2]|isResponse, serverFailure
	return buffer[:size]
}
