//go:build linux

package dispatch

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A reaper starts processes and waits for all, orphans too, as a container's first process must.
type reaper struct {
	mu      sync.Mutex // held around a start, so that no child is reaped before it is known
	running map[int]*child
	doomed  sync.WaitGroup
}

// A child leads a process group.
type child struct {
	reaper   *reaper
	pid      int
	ended    chan struct{}
	stopped  chan struct{}   // gets a word when a signal stops it
	restored bool            // from a snapshot
	status   unix.WaitStatus // valid once ended is closed
}

func newReaper() *reaper {
	r := &reaper{running: map[int]*child{}}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, unix.SIGCHLD)
	go func() {
		for range deaths {
			for r.reapOne() {
			}
		}
	}()
	return r
}

func (r *reaper) reapOne() (more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var status unix.WaitStatus
	pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED, nil)
	if c := r.running[pid]; c != nil && status.Stopped() {
		select {
		case c.stopped <- struct{}{}:
		default:
		}
	} else if c != nil {
		c.status = status
		delete(r.running, pid)
		close(c.ended)
	}
	return pid > 0 || err == unix.EINTR
}

func (d *dispatcher) start(command, environ []string, stdin, stdout, stderr *os.File) (*child, error) {
	return d.children.start(slices.Concat(d.launcher, command), environ, &syscall.SysProcAttr{Setpgid: true}, stdin, stdout, stderr)
}

func (r *reaper) start(command, environ []string, group *syscall.SysProcAttr, stdin, stdout, stderr *os.File) (*child, error) {
	path, err := exec.LookPath(command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	pid, err := syscall.ForkExec(path, command, &syscall.ProcAttr{
		Env: environ, Files: []uintptr{stdin.Fd(), stdout.Fd(), stderr.Fd()}, Sys: group,
	})
	if err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", path, err)
	}
	r.running[pid] = &child{reaper: r, pid: pid, ended: make(chan struct{}), stopped: make(chan struct{}, 1)}
	return r.running[pid], nil
}

func (r *reaper) killAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for pid := range r.running {
		_ = unix.Kill(-pid, unix.SIGKILL)
	}
}

func (r *reaper) awaitDoomed() { r.doomed.Wait() }

// discard ends the child and what it has started. It waits for the child, after at most a delay.
func (c *child) discard(delay time.Duration) {
	if delay > 0 {
		select {
		case <-c.ended:
		case <-time.After(delay):
		}
	}
	_ = unix.Kill(-c.pid, unix.SIGKILL) // no process gets the id of a group that still has members
	<-c.ended
}

// doom is discard in the background, and then calls next.
func (c *child) doom(delay time.Duration, next func()) {
	c.reaper.doomed.Go(func() {
		c.discard(delay)
		next()
	})
}

func (c *child) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

// fate says how a child has ended.
func (c *child) fate() string {
	if c.status.Signaled() {
		return "was killed by " + unix.SignalName(c.status.Signal())
	}
	return fmt.Sprintf("exited with status %d", c.status.ExitStatus())
}
