// Package analyst works out where a program's code has to be rewritten, in the form that the stub reads.
//
// For a file the size of Node's that takes several times the memory that a supervisor otherwise needs.
// So a large file gets a process of its own, which ends when no more questions come.
package analyst

import (
	"encoding/gob"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

const (
	largeFile = 3 << 20
	idleTime  = 10 * time.Second
)

type question struct {
	Probes bool
	Offset uint64
}

type answer struct {
	Plan    []byte
	Sources []string
	Failed  bool
}

// An Analyst answers questions about one file. It is safe for concurrent use.
type Analyst struct {
	args []string
	open func() (*os.File, error)

	mu   sync.Mutex
	ask  func(question) (answer, error) // nil while it rests
	rest func()
	idle *time.Timer
}

// New returns the Analyst of the file that open gives. With args, the calling program runs Serve.
func New(args []string, open func() (*os.File, error)) *Analyst {
	return &Analyst{args: args, open: open}
}

// Survey returns the instructions to rewrite, as an array of stub.Site, and the names of what may be the
// user's source files.
func (a *Analyst) Survey() (sites []byte, sources []string, err error) {
	reply, err := a.consult(question{})
	return reply.Plan, reply.Sources, err
}

// Probes returns the choices for a thread that stalls at an offset, as an array of stub.Site.
func (a *Analyst) Probes(offset uint64) ([]byte, error) {
	reply, err := a.consult(question{true, offset})
	return reply.Plan, err
}

// Rest gives back all that the Analyst holds, until the next question.
func (a *Analyst) Rest() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ask != nil {
		a.idle.Stop()
		a.rest()
		a.ask, a.rest = nil, nil
	}
}

func (a *Analyst) consult(q question) (answer, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ask == nil {
		if err := a.wake(); err != nil {
			return answer{}, err
		}
		a.idle = time.AfterFunc(idleTime, a.Rest)
	}
	reply, err := a.ask(q)
	if err == nil {
		a.idle.Reset(idleTime)
	}
	if reply.Failed {
		err = errors.New("the code cannot be analysed")
	}
	return reply, err
}

func (a *Analyst) wake() error {
	f, err := a.open()
	if err != nil {
		return err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Size() >= largeFile && len(a.args) > 0 && a.delegate(f) == nil {
		return nil
	}
	s, err := newStudy(f)
	if err == nil {
		a.ask, a.rest = func(q question) (answer, error) { return s.answer(q), nil }, s.close
	}
	return err
}

func (a *Analyst) delegate(f *os.File) error {
	cmd := exec.Command("/proc/self/exe", a.args...)
	cmd.Args[0], cmd.ExtraFiles = os.Args[0], []*os.File{f}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of signals to the job
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	questions, answers := gob.NewEncoder(stdin), gob.NewDecoder(stdout)
	a.ask = func(q question) (reply answer, err error) {
		if err = questions.Encode(q); err == nil {
			err = answers.Decode(&reply)
		}
		return reply, err
	}
	a.rest = func() {
		_ = cmd.Process.Kill()
		go func() { _ = cmd.Wait() }()
	}
	return nil
}

// Serve is the main function of an analyst's process. Its file is descriptor 3.
func Serve() error {
	// If memory runs out, this is the process to lose.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	f := os.NewFile(3, "program")
	s, err := newStudy(f)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	questions, answers := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for {
		var q question
		if err := questions.Decode(&q); err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		if err := answers.Encode(s.answer(q)); err != nil {
			return err
		}
	}
}
