package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"
)

// malformedOrder is the one whose body is not JSON, so that one status is rare.
const malformedOrder = 1

// An order is a small JSON call. It follows from its number, so a million need not be kept.
type order struct {
	target, callID, body string
	status               int
}

func newOrder(n int) order {
	noise := sha256.Sum256(fmt.Append(nil, n))
	random := rand.New(rand.NewChaCha8(noise))
	o := order{
		target: fmt.Sprintf("/orders/%d/%08x", n, random.Uint32()),
		callID: uuid.UUID(noise[:16]).String(),
		body: fmt.Sprintf(`{"order":%d,"token":"%016x","customer":"user%d@example.com","cents":%d,"items":["tea","milk"]}`,
			n, random.Uint64(), random.IntN(1e7), random.IntN(1e5)),
		status: http.StatusOK,
	}
	if n == malformedOrder {
		o.body, o.status = o.body[1:], http.StatusBadRequest
	}
	return o
}

// A responseHash stands for the body of a response.
type responseHash [8]byte

func hashResponse(body []byte) responseHash {
	sum := sha256.Sum256(body)
	return responseHash(sum[:])
}

// A load sends orders to a server that is recorded into a store.
type load struct {
	*process
	clients   []*client
	logs      bool           // the server prints a line for each call
	responses []responseHash // by the order's number
}

func (s *store) startLoad(ctx context.Context, function string, argv []string, connections int, flags ...string) (*load, error) {
	p, err := startProcess(s.record(ctx, s.bench.twoCores(), argv, append(flags, "--name", function)...))
	if err != nil {
		return nil, err
	}
	l := &load{process: p}
	address, err := listenAddress(p)
	for err == nil && len(l.clients) < connections {
		var c *client
		if c, err = dial(address); err == nil {
			l.clients = append(l.clients, c)
		}
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *load) sent() int { return len(l.responses) }

// send makes count calls. They overlap: each connection gets a request before any response is read.
func (l *load) send(count int) error {
	for end := l.sent() + count; l.sent() < end; {
		clients := l.clients[:min(len(l.clients), end-l.sent())]
		statuses := make([]int, len(clients))
		for i, c := range clients {
			o := newOrder(l.sent() + i)
			statuses[i] = o.status
			if err := c.send(postCall(o.target, o.callID, o.body)); err != nil {
				return fmt.Errorf("call %d: %w", l.sent()+i, err)
			}
		}
		for i, c := range clients {
			if err := l.receive(c, statuses[i]); err != nil {
				return fmt.Errorf("call %d: %w", l.sent(), err)
			}
		}
	}
	return nil
}

func (l *load) receive(c *client, want int) error {
	status, body, err := c.receive()
	if err != nil {
		return err
	}
	if status != want {
		return fmt.Errorf("got status %d, want %d", status, want)
	}
	if l.logs {
		_, err = l.readLine()
		l.output.Reset()
	}
	l.responses = append(l.responses, hashResponse(body))
	return err
}

func (l *load) hangUp() (err error) {
	for _, c := range l.clients {
		err = errors.Join(err, c.close())
	}
	l.clients = nil
	return err
}

// finish ends the server, and waits until its recording is closed.
func (l *load) finish() error {
	if err := errors.Join(l.hangUp(), l.cmd.Process.Signal(unix.SIGTERM)); err != nil {
		return err
	}
	return l.wait()
}

func (l *load) close() {
	_ = l.hangUp() // the server is about to be killed
	l.process.close()
}
