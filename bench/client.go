package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A client is one HTTP connection on a blocking socket. net/http's client would add goroutine
// switches to every arm's latency, and so pull the ratios towards 1.
type client struct {
	socket    *os.File
	responses *bufio.Reader
	header    http.Header // of the last
	sent      time.Time
}

func dial(address netip.AddrPort) (*client, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("create a socket: %w", err)
	}
	socket := os.NewFile(uintptr(fd), address.String())
	timeout := unix.NsecToTimeval(patience.Nanoseconds())
	if err := errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &timeout),
		unix.Connect(fd, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}),
	); err != nil {
		socket.Close()
		return nil, fmt.Errorf("connect to %v: %w", address, err)
	}
	return &client{socket: socket, responses: bufio.NewReader(socket)}, nil
}

// post returns the bytes of a request with the given body.
func post(body string) []byte {
	const head = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
	return fmt.Appendf(nil, "%sContent-Length: %d\r\n\r\n%s", head, len(body), body)
}

// postCall is post as a gateway sends it, with a target and a call id.
func postCall(target, callID, body string) []byte {
	const head = "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nX-Call-Id: %s\r\n"
	return fmt.Appendf(nil, head+"Content-Length: %d\r\n\r\n%s", target, callID, len(body), body)
}

func (c *client) exchange(request []byte) (status int, body []byte, err error) {
	if err := c.send(request); err != nil {
		return 0, nil, err
	}
	return c.receive()
}

func (c *client) send(request []byte) error {
	c.sent = time.Now()
	_, err := c.socket.Write(request)
	return err
}

func (c *client) receive() (status int, body []byte, err error) {
	response, err := http.ReadResponse(c.responses, nil)
	if err != nil {
		return 0, nil, fmt.Errorf("read a response: %w", err)
	}
	defer response.Body.Close()
	c.header = response.Header
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

// time returns the nanoseconds that a request takes to succeed.
func (c *client) time(request []byte) (float64, error) {
	if err := c.send(request); err != nil {
		return 0, err
	}
	return c.awaitSuccess()
}

func (c *client) awaitSuccess() (nanoseconds float64, err error) {
	status, body, err := c.receive()
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("a request got status %d: %.200s", status, body)
	}
	return float64(time.Since(c.sent)), err
}

// keepBusy times some requests, and gives each connection the next as soon as it has its response.
func keepBusy(clients []*client, count int, next func() []byte) (latencies []float64, err error) {
	waiting := make([]unix.PollFd, len(clients))
	for i, c := range clients {
		waiting[i] = unix.PollFd{Fd: int32(c.socket.Fd()), Events: unix.POLLIN, Revents: unix.POLLIN}
		if err := c.send(next()); err != nil {
			return nil, err
		}
	}
	for sent := len(clients); len(latencies) < count; {
		if len(clients) > 1 { // one is simply read, which spares every arm a system call
			if ready, err := unix.Poll(waiting, int(patience.Milliseconds())); err == unix.EINTR {
				continue
			} else if ready <= 0 {
				return nil, errors.Join(errors.New("no response has come"), err)
			}
		}
		for i, c := range clients {
			if waiting[i].Revents == 0 {
				continue
			}
			latency, err := c.awaitSuccess()
			if latencies = append(latencies, latency); err == nil && sent < count {
				sent, err = sent+1, c.send(next())
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return latencies, nil
}

func (c *client) close() error {
	return c.socket.Close()
}
