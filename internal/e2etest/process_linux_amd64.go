package e2etest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const (
	defaultTimeout = 30 * time.Second
	// pipeGrace is how long a process's descendants may keep its output open after it has ended.
	pipeGrace = 10 * time.Second
)

// A Result is what a command gave.
type Result struct {
	Stdout, Stderr string
	Status         int // 128+N after signal N
}

func (r Result) String() string {
	return fmt.Sprintf("status %d\nstdout: %s\nstderr: %s", r.Status, abridge(r.Stdout), abridge(r.Stderr))
}

func abridge(s string) string {
	const keep = 1500
	if len(s) <= 2*keep {
		return s
	}
	return fmt.Sprintf("%s[... %d bytes ...]%s", s[:keep], len(s)-2*keep, s[len(s)-keep:])
}

// A Process is a Command that has started. Its methods belong to the test's goroutine.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr *output
	consumed       int // how much of stdout Line has returned
	late           atomic.Bool
	done           chan struct{}
	err            error // valid once done is closed
}

// Start starts the command in a new process group.
func (c Command) Start(t testing.TB) *Process {
	t.Helper()
	p := &Process{t: t, cmd: c.prepare(t), stdout: newOutput(), stderr: newOutput(), done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = p.stdout, p.stderr
	if c.Stdout != nil {
		p.cmd.Stdout = c.Stdout
	}
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if c.Timeout == 0 {
		c.Timeout = defaultTimeout
	}
	deadline := time.AfterFunc(c.Timeout, func() {
		p.late.Store(true)
		p.killGroup()
	})
	go func() {
		p.err = p.cmd.Wait()
		deadline.Stop()
		if errors.Is(p.err, exec.ErrWaitDelay) {
			p.killGroup()
		}
		close(p.done)
	}()
	t.Cleanup(func() {
		select {
		case <-p.done: // the group's id may be another's by now
		default:
			p.killGroup()
			<-p.done
		}
	})
	return p
}

func (c Command) prepare(t testing.TB) *exec.Cmd {
	t.Helper()
	args := c.Args
	if c.Deny {
		args = append([]string{denier(t)}, args...)
	}
	args = slices.Concat(c.Launcher, args)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdin, cmd.ExtraFiles, cmd.WaitDelay = c.Dir, c.Stdin, c.Files, pipeGrace
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: !c.Terminal, Setsid: c.Terminal, Setctty: c.Terminal}
	home := []string{"REPRISE_HOME=" + filepath.Join(scratch, "home")}
	if c.AsNobody {
		NeedRoot(t)
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: Nobody, Gid: Nobody}
		home = []string{"HOME=/nonexistent", "REPRISE_HOME=", "XDG_DATA_HOME=", "XDG_CACHE_HOME="}
		if cmd.Dir == "" {
			cmd.Dir = "/"
		}
	}
	cmd.Env = slices.Concat(cmd.Environ(), home, c.Env)
	return cmd
}

func (p *Process) killGroup() { _ = syscall.Kill(-p.Pid(), syscall.SIGKILL) }

// Pid returns the id of the process, which is also that of its group.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends a signal to the process alone.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("sending %v: %v\n%v", signal, err, p.Wait())
	}
}

// Line waits for the next line of stdout, and returns it without its newline.
func (p *Process) Line() string {
	p.t.Helper()
	for ended := false; ; {
		if line, ok := p.stdout.lineAt(p.consumed); ok {
			p.consumed += len(line) + 1
			return line
		}
		if ended {
			p.t.Fatalf("%s ended without another line\n%v", p.cmd, p.Wait())
		}
		select {
		case <-p.stdout.grew:
		case <-p.done:
			ended = true
		}
	}
}

// Stderr returns what has been printed there so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Wait waits for the end of the process and of its output, all of which it returns.
// The test fails if the deadline came first.
func (p *Process) Wait() Result {
	p.t.Helper()
	<-p.done
	status := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	r := Result{p.stdout.String(), p.stderr.String(), status.ExitStatus()}
	if status.Signaled() {
		r.Status = 128 + int(status.Signal())
	}
	if p.late.Load() {
		p.t.Fatalf("%s was killed at its deadline\n%v", p.cmd, r)
	}
	if errors.Is(p.err, exec.ErrWaitDelay) {
		p.t.Fatalf("%s left a process that holds its output open\n%v", p.cmd, r)
	}
	return r
}

// An output collects a stream while the test reads it.
type output struct {
	grew chan struct{}

	mu   sync.Mutex
	data []byte
}

func newOutput() *output { return &output{grew: make(chan struct{}, 1)} }

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.data = append(o.data, p...)
	select {
	case o.grew <- struct{}{}:
	default:
	}
	return len(p), nil
}

func (o *output) lineAt(offset int) (string, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	line, _, ok := bytes.Cut(o.data[offset:], []byte("\n"))
	return string(line), ok
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.data)
}
