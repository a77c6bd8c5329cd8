//go:build linux && amd64

package world

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/recording"
)

// A program is one run of the command, with its descendants.
type program struct {
	output tail
	ended  chan struct{} // when the command has, and status is set
	status unix.WaitStatus
	gone   sync.WaitGroup // all of its processes, and their output

	door *door
	conn net.Conn // that was left open by the last call
}

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const most = 8 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(len(t.text)-most, 0):]
	return len(p), nil
}

func (t *tail) take() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := t.text
	t.text = nil
	return text
}

// start runs the command. Its stdout goes with its stderr, unless there is a writer for it.
func (w *World) start(stdin []byte, stdout io.Writer) (_ *program, err error) {
	s, p := w.setting, &program{ended: make(chan struct{})}
	if err := errors.Join(os.Chdir(s.Dir), os.Setenv("PATH", faas.Lookup(s.Environ, "PATH"))); err != nil {
		return nil, fmt.Errorf("the sandbox lacks the working folder: %w", err)
	}
	path, err := exec.LookPath(s.Command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return nil, fmt.Errorf("cannot start %q: %w", s.Command[0], errors.Unwrap(err))
	}
	attributes := &syscall.ProcAttr{Env: s.Environ, Sys: &syscall.SysProcAttr{Setsid: true}}
	for _, to := range []io.Writer{nil, cmp.Or[io.Writer](stdout, &p.output), &p.output} {
		theirs, ours, err := os.Pipe()
		if err != nil {
			return nil, err
		} else if to != nil {
			theirs, ours = ours, theirs
		}
		defer theirs.Close()
		attributes.Files = append(attributes.Files, theirs.Fd())
		p.gone.Go(func() {
			if to == nil {
				_, _ = ours.Write(stdin)
			} else {
				_, _ = io.Copy(to, ours)
			}
			_ = ours.Close()
		})
	}
	pid, err := w.launcher.launch(path, s.Command, attributes)
	if err != nil {
		return nil, fmt.Errorf("cannot start %q: %w", s.Command[0], err)
	}
	w.starts++
	p.gone.Go(func() { p.reap(pid) })
	return p, nil
}

// reap waits for the command, and for the orphans that come to the sandbox's first process.
func (p *program) reap(command int) {
	for {
		var status unix.WaitStatus
		if pid, err := unix.Wait4(-1, &status, unix.WALL, nil); err == unix.ECHILD {
			return
		} else if pid == command {
			p.status = status
			close(p.ended)
		}
	}
}

func (p *program) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *program) ending() (recording.Outcome, string) {
	if p.status.Signaled() {
		return recording.OutcomeCrash, "its process died of " + unix.SignalName(p.status.Signal())
	}
	return recording.OutcomeCrash, fmt.Sprintf("its process exited with status %d", p.status.ExitStatus())
}

// stop ends the program, with all that it has started.
func (w *World) stop() {
	p := w.program
	for pids := others(); len(pids) > 0; pids = others() {
		for _, pid := range pids {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		time.Sleep(time.Millisecond)
	}
	if p.gone.Wait(); p.conn != nil {
		_ = p.conn.Close()
	}
	w.sockets.forgetDoors()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.program = nil
	clear(w.processes)
}

// settle waits until the program has nothing to do, or for a time. If it is to wait for the call's late writes too,
// it takes that time unless they are made.
func (w *World) settle(limit time.Duration, forWrites bool) {
	const looks, pause = 2, 100 * time.Microsecond
	for idle, deadline := 0, time.Now().Add(limit); time.Now().Before(deadline); {
		busy, expects := w.upstream.Owes()
		if idle++; busy || forWrites && expects || isRunning() || w.asked.Load() || w.launcher.hasQuestion() {
			idle = 0
		} else if idle == looks {
			return
		}
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(pause))), nil) // the runtime's timers take ten times as long
	}
}

func isRunning() bool {
	for _, pid := range others() {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
		for _, thread := range threads {
			stat, _ := os.ReadFile(thread + "/stat")
			state := stat[bytes.LastIndexByte(stat, ')')+1:]
			if bytes.HasPrefix(state, []byte(" R")) || bytes.HasPrefix(state, []byte(" D")) {
				return true
			}
		}
	}
	return false
}

// quoted returns the end of a program's output, to follow a message.
func quoted(output []byte) string {
	if text := strings.TrimSpace(string(output)); text != "" {
		return "; it printed:\n" + text
	}
	return ""
}
