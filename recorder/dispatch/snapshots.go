//go:build linux

package dispatch

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/warm"
)

const (
	keeperPatience = time.Minute
	// freezeOption is the launcher's.
	freezeOption = "--freeze"
	// spentPids puts a snapshot's process ids above those that the container's other processes have.
	spentPids = 1000
)

var errNotFrozen = errors.New("the server's first process has not called accept, or is not recorded")

func remark(format string, args ...any) { fmt.Fprintf(log.Writer(), "reprise: "+format+"\n", args...) }

// A request asks the container's keeper for one start of a server.
type request struct {
	*dispatcher
	conn             warm.Conn
	command, environ []string
	stdin            *os.File
	wanted           bool // there is no copy, and a snapshot is to be taken
}

// restore returns a copy, if there is a snapshot. With an error, the server has to start cold.
func (r *request) restore() (_ *child, err error) {
	if r.conn, err = warm.Dial(); err != nil {
		return nil, err
	}
	dir, _ := os.Getwd()
	// A watchdog passes its variables on in any order.
	command := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", r.command, slices.Sorted(slices.Values(r.environ)), dir))
	reply, err := r.ask(warm.Request{Command: fmt.Sprintf("%x", command)}, int(r.stdin.Fd()), unix.Stdout, unix.Stderr)
	switch r.wanted = reply.Wanted; {
	case reply.Pid != 0:
		return r.follow(reply.Pid), nil
	case !r.wanted:
		_ = r.conn.Close()
	}
	return nil, err
}

func (r *request) ask(request warm.Request, fds ...int) (reply warm.Reply, err error) {
	_ = r.conn.SetDeadline(time.Now().Add(keeperPatience))
	defer func() { _ = r.conn.SetDeadline(time.Time{}) }()
	if err = r.conn.Send(request, fds...); err == nil {
		_, err = r.conn.Receive(&reply)
	}
	switch {
	case err != nil:
		return reply, fmt.Errorf("the keeper of snapshots does not answer: %w", err)
	case reply.Pid == 0 && !reply.Wanted && !reply.Dumped:
		return reply, errors.New(reply.Remark)
	case reply.Remark != "":
		remark("%s", reply.Remark)
	}
	return reply, nil
}

// follow stands in for waiting, since a copy is the keeper's child.
func (r *request) follow(pid int) *child {
	c := &child{reaper: r.children, pid: pid, ended: make(chan struct{}), restored: true}
	pidfd, pidfdErr := unix.PidfdOpen(pid, 0)
	go func() {
		defer close(c.ended)
		defer r.conn.Close()
		var reply warm.Reply
		_, err := r.conn.Receive(&reply)
		if c.status = unix.WaitStatus(reply.Status); err != nil {
			c.status = unix.WaitStatus(unix.SIGKILL)
		}
		if pidfdErr != nil {
			return
		}
		// The copy serves on if its keeper has died.
		for err != nil {
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, -1)
		}
		_ = unix.Close(pidfd)
	}()
	return c
}

// startOriginal starts the server cold, so that it freezes at its first accept.
func (r *request) startOriginal() (*child, error) {
	for range spentPids {
		_, _ = syscall.ForkExec("/", nil, nil)
	}
	command := slices.Concat(r.launcher, []string{freezeOption}, r.command)
	// CRIU wants the process to lead a session.
	return r.children.start(command, r.environ, &syscall.SysProcAttr{Setsid: true}, r.stdin, os.Stdout, os.Stderr)
}

// dump has a snapshot taken of the original, which stays frozen.
func (r *request) dump(original *child) error {
	pidfd, err := unix.PidfdOpen(original.pid, 0)
	if err != nil {
		return os.NewSyscallError("pidfd_open", err)
	}
	defer func() { _ = unix.Close(pidfd) }()
	began := time.Now()
	if _, err = r.ask(warm.Request{Dump: true}, pidfd); err == nil {
		remark("a snapshot of the server was taken in %v", time.Since(began).Round(time.Millisecond))
	}
	return err
}

func noteRestored(began time.Time) {
	remark("the server was restored from a snapshot in %v", time.Since(began).Round(time.Millisecond))
}

func noteCold(err error) { remark("the server starts cold, with no snapshot: %v", err) }
