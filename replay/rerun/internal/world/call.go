//go:build linux && amd64

package world

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/wire"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

const (
	startPatience = time.Minute
	// aftermath is how long after its response a call may still do things, as for the recorder.
	aftermath = 250 * time.Millisecond
)

// call sends a case's request to the server.
func (w *World) call(o script.Order, take *script.Take) error {
	var request wire.Reader
	request.Add(o.Request)
	q, whole, _ := request.Request()
	if q == nil {
		q = new(wire.Request)
	}
	if err := w.prepare(q, take); err != nil {
		return err
	}
	p := w.program
	p.output.take()
	w.begin(&o.Stretch, o.Choice)
	began := time.Now()
	reusable, err := p.exchange(o, whole, take)
	if take.Duration = time.Since(began); !reusable {
		_ = p.conn.Close()
		p.conn = nil
	}
	late := errors.Is(err, os.ErrDeadlineExceeded)
	if w.settle(aftermath, take.Response != nil); take.Response == nil && !late {
		select { // its connections close just before it is known to have ended
		case <-p.ended:
		case <-time.After(aftermath):
		}
	}
	switch r := take.Response; {
	case r != nil:
		take.Outcome = outcomeOf(r.Status)
	case late:
		take.Outcome, take.Detail = recording.OutcomeTimeout, fmt.Sprintf("it had not answered after %v", o.Timeout.Round(time.Millisecond))
	case p.hasEnded():
		take.Outcome, take.Detail = p.ending()
	default:
		take.Outcome, take.Detail = recording.OutcomeError, "the server hung up without a whole answer"
	}
	if late || p.hasEnded() {
		w.stop()
	}
	take.Output = p.output.take()
	return nil
}

func outcomeOf(status int) recording.Outcome {
	switch {
	case status == http.StatusGatewayTimeout || status == http.StatusRequestTimeout:
		return recording.OutcomeTimeout
	case status >= http.StatusInternalServerError:
		return recording.OutcomeError
	}
	return recording.OutcomeOK
}

// prepare leaves the server running and idle, with a connection that it has accepted. Whatever it does on the way,
// such as to seed a generator, is then not in the way of the call.
func (w *World) prepare(q *wire.Request, take *script.Take) (err error) {
	if w.program != nil && w.program.hasEnded() {
		w.stop()
	}
	starts := w.program == nil
	if starts {
		w.begin(&w.setting.Startup, 0)
		if w.program, err = w.start(nil, nil); err != nil {
			return err
		}
	}
	p := w.program
	if p.conn == nil || !isOpen(p.conn) {
		err = w.dial(q)
	}
	if made, _ := w.upstream.Made(); starts {
		for _, m := range made {
			if m.Source == script.Unanswered {
				take.Startup = append(take.Startup, m.Name())
			}
		}
	}
	if err != nil {
		w.stop()
		return fmt.Errorf("%w%s", err, quoted(p.output.take()))
	}
	return nil
}

func isOpen(conn net.Conn) (open bool) {
	raw, err := conn.(syscall.Conn).SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		_, _, err := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		open = err == unix.EAGAIN
	}) == nil && open
}

func (w *World) dial(q *wire.Request) (err error) {
	p, deadline := w.program, time.Now().Add(startPatience)
	if p.conn != nil {
		_ = p.conn.Close()
	}
	_, named, _ := net.SplitHostPort(q.Host)
	port, _ := strconv.Atoi(named)
	for port = cmp.Or(w.setting.Port, port); p.door == nil; {
		if d, _ := w.sockets.find(port); d != nil {
			w.settle(2*time.Second, false) // it may listen on other ports too, such as one for its metrics
			if d, exact := w.sockets.find(port); exact || w.setting.Port == 0 {
				p.door = d
				break
			}
		}
		select {
		case <-w.sockets.changed:
		case <-p.ended:
			_, how := p.ending()
			return fmt.Errorf("the program never listened for a request: %s", how)
		case <-time.After(time.Until(deadline)):
			return fmt.Errorf("the program did not listen for a request within %v; a rerun needs a server of HTTP, and --port has to be one of its own", startPatience)
		}
	}
	if p.conn, err = net.DialTimeout(p.door.network, p.door.address, startPatience); err != nil {
		return fmt.Errorf("the program no longer listens: %w", err)
	}
	for p.door.hasWaiting() && !p.hasEnded() && time.Now().Before(deadline) { // as while workers start
		time.Sleep(200 * time.Microsecond)
	}
	w.settle(2*time.Second, false)
	return nil
}

// exchange sends the request and reads the response.
func (p *program) exchange(o script.Order, whole bool, take *script.Take) (reusable bool, err error) {
	conn := p.conn
	_ = conn.SetDeadline(time.Now().Add(o.Timeout))
	go func() {
		// The recording has only as much of a request as was read. Code that reads more should not wait for it.
		if _, _ = conn.Write(o.Request); !whole {
			time.Sleep(time.Second + o.Call.Duration)
			_ = conn.(interface{ CloseWrite() error }).CloseWrite()
		}
	}()
	var r wire.Reader
	for piece := make([]byte, 64<<10); ; {
		n, readErr := conn.Read(piece)
		r.Add(piece[:n])
		response, complete, err := r.Response(o.Call.Method)
		if complete || readErr == io.EOF && r.EndsByClosing() {
			take.Response = response
			return complete && whole && response.Status != http.StatusSwitchingProtocols && response.Header.Get("Connection") != "close", nil
		} else if err = cmp.Or(err, readErr); err != nil {
			return false, err
		}
	}
}

// command runs a process for the call, as a watchdog does.
func (w *World) command(o script.Order, take *script.Take) (err error) {
	w.begin(&o.Stretch, o.Choice)
	var body bytes.Buffer
	began := time.Now()
	if w.program, err = w.start(o.Request, limited{&body}); err != nil {
		return err
	}
	p := w.program
	select {
	case <-p.ended:
		take.Duration = time.Since(began)
		w.settle(aftermath, true)
	case <-time.After(o.Timeout):
		take.Outcome, take.Detail = recording.OutcomeTimeout, fmt.Sprintf("it had not ended after %v", o.Timeout.Round(time.Millisecond))
	}
	w.stop()
	switch take.Output = p.output.take(); {
	case take.Outcome != "":
	case p.status.Signaled():
		take.Outcome, take.Detail = p.ending()
	case p.status.ExitStatus() == 0:
		take.Outcome, take.Response = recording.OutcomeOK, &wire.Response{Status: http.StatusOK, Body: body.Bytes()}
	default:
		take.Outcome, take.Response = recording.OutcomeError, &wire.Response{Status: http.StatusInternalServerError, Body: body.Bytes()}
	}
	w.starts = 0 // each call has a process of its own
	return nil
}

// limited drops what a body has beyond its limit.
type limited struct{ body *bytes.Buffer }

func (l limited) Write(p []byte) (int, error) {
	l.body.Write(p[:min(len(p), wire.MaxMessage-l.body.Len())])
	return len(p), nil
}
