package fleet

import (
	"bufio"
	"io"
	"math"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// maxIdle is below the time after which any server closes an idle connection. A request that crossed with
// that close would look like a crash.
const maxIdle = 900 * time.Millisecond

// A connection is one to a replica.
type connection struct {
	*net.TCPConn
	input     io.LimitedReader
	reader    *bufio.Reader
	writer    *bufio.Writer
	idleSince time.Time
}

func newConnection(tcp *net.TCPConn) *connection {
	c := &connection{TCPConn: tcp, input: io.LimitedReader{R: tcp}, writer: bufio.NewWriter(tcp)}
	c.reader = bufio.NewReader(&c.input)
	return c
}

func (c *connection) limit(bytes int64) { c.input.N = bytes }
func (c *connection) unlimit()          { c.limit(math.MaxInt64) }

// isQuiet reports whether the server has neither closed the connection nor sent anything unasked.
func (c *connection) isQuiet() (quiet bool) {
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			quiet = ready == 0 && err == nil
		})
	}
	return quiet && c.reader.Buffered() == 0
}

// A pool has a replica's idle connections.
type pool struct {
	mu     sync.Mutex
	idle   []*connection // oldest first
	closed bool
}

func (p *pool) take() *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		c := p.idle[len(p.idle)-1]
		if p.idle = p.idle[:len(p.idle)-1]; time.Since(c.idleSince) < maxIdle && c.isQuiet() {
			return c
		}
		_ = c.Close()
	}
	return nil
}

func (p *pool) put(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.idleSince = time.Now(); p.closed {
		_ = c.Close()
		return
	}
	p.idle = append(p.idle, c)
}

// sweep closes the connections that are too old to be used. Each may hold a thread of the server's.
func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && (p.closed || time.Since(p.idle[0].idleSince) >= maxIdle) {
		_, p.idle = p.idle[0].Close(), p.idle[1:]
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.sweep()
}
