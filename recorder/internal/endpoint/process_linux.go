package endpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/objects"
)

const (
	listenerDescriptor = 3
	// pollInterval is how often an endpoint that has lost its supervisor looks for the guest.
	pollInterval = 250 * time.Millisecond
)

// A message is what an endpoint reads from its stdin: first the upstream, then the guest. The end of
// that tells it that its supervisor is gone.
type message struct {
	Upstream string
	Guest    int
	Born     string // tells the guest from a later process with its id
}

// A Process is a running endpoint.
type Process struct {
	Environ []string // for the guest
	Forward objects.Forward

	cmd   *exec.Cmd
	stdin io.WriteCloser
}

// Start starts an endpoint for the store with the given URL, and for a guest that would have had this
// environment. With args, the calling program runs Serve.
func Start(store string, environ, args []string) (*Process, error) {
	upstream, err := objects.ParseEndpoint(store)
	if err != nil {
		return nil, err
	}
	// The guest may connect before the endpoint is ready to accept.
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer socket.Close()

	local := listener.Addr().(*net.TCPAddr).AddrPort()
	p := &Process{
		Environ: redirect(environ, upstream, &url.URL{Scheme: "http", Host: local.String()}),
		Forward: objects.Forward{Local: local, Scheme: upstream.Scheme, Host: hostOf(upstream)},
		cmd:     exec.Command("/proc/self/exe", args...),
	}
	p.cmd.Args[0], p.cmd.Env = os.Args[0], environ
	p.cmd.ExtraFiles = []*os.File{socket}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of signals to the job
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	if err := json.NewEncoder(p.stdin).Encode(message{Upstream: upstream.String()}); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

// Follow names the guest. If the caller dies, the endpoint goes on for as long as that lives.
func (p *Process) Follow(pid int) {
	_ = json.NewEncoder(p.stdin).Encode(message{Guest: pid, Born: birth(pid)}) // it fails if the endpoint has ended
}

// Stop ends the endpoint.
func (p *Process) Stop() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

// Serve is the main function of an endpoint.
func Serve() error {
	// A service manager signals all of a service's processes, and the guest may have uploads to finish.
	signal.Ignore(unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	closeInherited()
	var m message
	messages := json.NewDecoder(os.Stdin)
	if err := messages.Decode(&m); err != nil {
		return err
	}
	upstream, err := objects.ParseEndpoint(m.Upstream)
	if err != nil {
		return err
	}
	listener, err := net.FileListener(os.NewFile(listenerDescriptor, "listener"))
	if err != nil {
		return err
	}
	server := &http.Server{Handler: newForwarder(upstream, os.Environ()), ReadHeaderTimeout: time.Minute, MaxHeaderBytes: 64 << 10}
	go func() {
		for messages.Decode(&m) == nil {
		}
		for m.Born != "" && birth(m.Guest) == m.Born {
			time.Sleep(pollInterval)
		}
		server.Close()
	}()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// closeInherited lets go of the descriptors that were meant for the guest, so that whoever is at their
// other ends sees it when the guest closes them.
func closeInherited() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		// Whatever Go opens is closed on exec.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags == 0 && fd > listenerDescriptor {
			_ = unix.Close(fd)
		}
	}
}

// birth returns when a process started, in the kernel's terms, or "" if it has ended.
func birth(pid int) string {
	const state, threads, started = 0, 17, 19 // among the fields after the name
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= started || fields[state] == "Z" && fields[threads] == "1" {
		return ""
	}
	return fields[started]
}
