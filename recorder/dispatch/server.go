//go:build linux

package dispatch

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/faas"
)

const (
	startPatience = 2 * time.Minute
	listenPoll    = 2 * time.Millisecond
	// lastWords is how long a server has, after its response, to close the connection. Until then the
	// stub may not have logged that the response was sent.
	lastWords = time.Second
)

// A serverHandler passes each call to a server that has had none before. Since the server's port is its
// own choice, there is one at a time. The next starts as soon as the last is gone, so it is often warm.
type serverHandler struct {
	*dispatcher
	command, environ []string
	port             int
	stdin            *os.File
	spare            chan *child // holds it while no call does; nil if none could be started
	copies           copies
}

// newServerHandler returns once the first server listens, so that one which cannot start ends the container.
func (d *dispatcher) newServerHandler(ctx context.Context, args []string, ownPort int) (*serverHandler, error) {
	h := &serverHandler{dispatcher: d, command: args, environ: os.Environ(), port: d.layout.Port, spare: make(chan *child, 1)}
	if d.layout.Kind == faas.ProxyWatchdog {
		h.command, h.port = d.handlerCommand(), d.layout.HandlerPort
	} else if h.port == ownPort {
		h.port = ownPort ^ 1<<13 | 1<<10
		h.environ = slices.DeleteFunc(h.environ, func(v string) bool { return strings.HasPrefix(strings.ToLower(v), "port=") })
		h.environ = append(h.environ, "PORT="+strconv.Itoa(h.port), "port="+strconv.Itoa(h.port))
	}
	var err error
	if h.stdin, err = os.Open(os.DevNull); err != nil {
		return nil, err
	}
	first, err := h.startServer()
	if err != nil {
		return nil, err
	}
	h.spare <- first
	// A connection would use up a server that takes only one.
	for delay := listenPoll; !isListening(h.port) && ctx.Err() == nil; delay = min(delay+time.Millisecond, 50*time.Millisecond) {
		if first.hasEnded() {
			return nil, fmt.Errorf("the server %s before it listened on port %d", first.fate(), h.port)
		} else if h.port != ownPort && isListening(ownPort) {
			return nil, fmt.Errorf("the server has taken port %d, which the record dispatcher needs: "+
				"have it listen on $PORT, or choose granularity dispatcher", ownPort)
		}
		time.Sleep(delay)
	}
	return h, nil
}

func isListening(port int) bool {
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range bytes.Lines(text) {
			const local, state, listening = 1, 3, "0A"
			fields := strings.Fields(string(line))
			if len(fields) > state && fields[state] == listening && strings.HasSuffix(fields[local], fmt.Sprintf(":%04X", port)) {
				return true
			}
		}
	}
	return false
}

func (h *serverHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var server *child
	select {
	case server = <-h.spare:
	case <-r.Context().Done():
		return
	}
	var err error
	if server == nil || server.hasEnded() {
		if server, err = h.startServer(); err != nil {
			h.spare <- nil
			refuse(w, http.StatusInternalServerError, err)
			return
		}
	}
	conn, err := h.connect(r.Context(), server)
	if err != nil {
		if r.Context().Err() != nil {
			h.spare <- server // which has seen nothing
			return
		}
		h.copies.noteAnswer(server, false)
		server.doom(0, h.replace)
		refuse(w, http.StatusInternalServerError, err)
		return
	}
	h.forward(w, r, server, conn)
}

func (h *serverHandler) replace() {
	next, err := h.startServer()
	if h.spare <- next; err != nil {
		log.Print(err)
	}
}

func (h *serverHandler) connect(ctx context.Context, server *child) (*net.TCPConn, error) {
	for began := time.Now(); ctx.Err() == nil; time.Sleep(listenPoll) {
		if conn := dial(h.port); conn != nil {
			return conn, nil
		}
		if server.hasEnded() {
			return nil, fmt.Errorf("the server %s before it listened on port %d", server.fate(), h.port)
		} else if time.Since(began) > startPatience {
			return nil, fmt.Errorf("the server has not listened on port %d within %v", h.port, startPatience)
		}
	}
	return nil, ctx.Err()
}

// dial returns nil if nothing listens.
func dial(port int) *net.TCPConn {
	for _, ip := range []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback} {
		if conn, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: ip, Port: port}); err == nil {
			return conn
		}
	}
	return nil
}

func (h *serverHandler) forward(w http.ResponseWriter, r *http.Request, server *child, conn *net.TCPConn) {
	start, answered := time.Now(), false
	defer func() { // also when the proxy aborts
		if h.copies.noteAnswer(server, answered); !answered {
			_ = conn.Close()
			server.doom(afterthought, h.replace)
			return
		}
		h.children.doomed.Go(func() {
			_, _ = conn.CloseWrite(), conn.SetReadDeadline(time.Now().Add(lastWords))
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
			server.doom(0, h.replace)
		})
	}()
	ctx, cancel := h.limit(r)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	_ = http.NewResponseController(w).EnableFullDuplex()

	var failure error
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) { // which undoes the proxy's own changes
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", conn.RemoteAddr().String(), r.URL.RawQuery
			for _, name := range faas.ForwardingHeaders() {
				if values, ok := r.Header[name]; ok {
					p.Out.Header[name] = values
				}
			}
		},
		Transport: oneExchange{conn},
		ModifyResponse: func(response *http.Response) error {
			if h.layout.Kind == faas.ProxyWatchdog {
				setDuration(response.Header, start)
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
	if answered = failure == nil; ctx.Err() != nil && !answered {
		refuse(w, http.StatusGatewayTimeout, context.Cause(ctx))
	} else if !answered {
		refuse(w, http.StatusInternalServerError, explainSilence(server, failure))
	}
}

func explainSilence(server *child, err error) error {
	select {
	case <-server.ended:
		return errors.New("the server " + server.fate() + " before it had answered")
	case <-time.After(afterthought / 4):
		return fmt.Errorf("the server has not answered: %w", err)
	}
}

// oneExchange makes a request on a connection, and leaves that open.
type oneExchange struct{ conn *net.TCPConn }

func (e oneExchange) RoundTrip(request *http.Request) (*http.Response, error) {
	request.Close = request.Header.Get("Upgrade") == ""
	go func() { _ = request.Write(e.conn) }() // a server may answer before it has read it all
	reader := bufio.NewReader(e.conn)
	for {
		response, err := http.ReadResponse(reader, request)
		switch {
		case err != nil:
			return nil, err
		case response.StatusCode == http.StatusSwitchingProtocols:
			response.Body = struct {
				io.Reader
				io.WriteCloser
			}{reader, e.conn}
		case response.StatusCode < http.StatusOK:
			continue
		}
		return response, nil
	}
}
