//go:build linux && amd64

package node

import (
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/replay/internal/diversion"
	"github.com/reprise-faas/reprise/replay/internal/image"
)

//go:embed agent.js
var agentSource []byte

// These are as in agent.js.
const (
	channel                                                     = 0x3fff0000
	sharedCount, sharedStopAt, sharedTurn, sharedThrowing, hits = 0, 1, 2, 3, 4
	firstTask, earlierTasks                                     = 1, 1 << 30
	batch, hitSize                                              = 200, 3
)

const (
	// commandTime is for one command of the inspector's.
	commandTime = 10 * time.Second
	maxMessage  = 64 << 20
)

// An agent is a diversion with agent.js in it, and is that diversion's World.
type agent struct {
	*diversion.Script
	diversion *diversion.Diversion
	thread    uint32
	shared    uint64 // the address of the agent's words
	stopwatch uint64 // the address of V8's own time
	message   []byte // its latest
	sealed    bool   // the log does not answer it, since it runs the user's expressions
	// answered is called after each of the log's answers.
	answered func()
}

// A message is an event, or the answer to a command.
type message struct {
	Event  string
	Task   int32
	Error  string
	Result json.RawMessage
}

func (a *agent) copy() (*agent, error) {
	c := &agent{Script: a.Copy(), thread: a.thread, shared: a.shared, stopwatch: a.stopwatch, answered: func() {}}
	var err error
	c.diversion, err = a.diversion.Copy(c)
	return c, err
}

func (a *agent) word(index int) int32 {
	return int32(a.diversion.Memory.Uint32(a.shared + 4*uint64(index)))
}

func (a *agent) setWord(index int, value int32) {
	a.diversion.Write(a.shared+4*uint64(index), []byte{byte(value), byte(value >> 8), byte(value >> 16), byte(value >> 24)})
}

// Call takes those on the channel, and leaves the rest to the log.
func (a *agent) Call(d *diversion.Diversion, t *diversion.Thread) error {
	switch number, descriptor := t.Number(), uint32(t.Arg(0)); {
	case number == unix.SYS_READ && descriptor == channel+1:
		a.shared = t.Arg(1)
		t.Answer(0)
	case number == unix.SYS_READ && descriptor == channel:
		d.Pause()
	case number == unix.SYS_WRITE && descriptor == channel:
		a.message = d.Memory.Bytes(t.Arg(1), int(min(t.Arg(2), maxMessage)))
		t.Answer(int64(t.Arg(2)))
	case a.sealed && !diversion.IsClock(number):
		t.Refuse(unix.EPERM)
	default:
		return a.Script.Call(d, t)
	}
	return nil
}

// AnswerOne begins a new turn with each input from outside.
func (a *agent) AnswerOne(d *diversion.Diversion, waiting []*diversion.Thread) (bool, error) {
	var own *diversion.Thread
	var reads bool
	for _, t := range waiting {
		if t.ID == a.thread {
			own, reads = t, t.Number() == unix.SYS_EPOLL_WAIT || t.Number() == unix.SYS_EPOLL_PWAIT || a.Receives(d, t)
		}
	}
	answered, err := a.Script.AnswerOne(d, waiting)
	if answered && a.shared != 0 {
		if a.answered(); reads && own.IsRunning() {
			a.setWord(sharedTurn, a.word(sharedTurn)+1)
		}
	}
	return answered, err
}

// replaceStopwatch puts a counter of microseconds in place of the clock with which V8 times itself. No
// program sees that, and it is read several times for each hit.
func (a *agent) replaceStopwatch(function uint64) {
	const loadAddress, tickAndReturn = "\x48\xb8", "\x48\xff\x00\x48\x8b\x00\xc3" // movabs rax; inc [rax]; mov rax, [rax]; ret
	const later = 1 << 50                                                         // than any reading so far
	if function != 0 {
		a.stopwatch = a.diversion.Place(binary.LittleEndian.AppendUint64(nil, later))
		a.diversion.Patch(function, append(binary.LittleEndian.AppendUint64([]byte(loadAddress), a.stopwatch), tickAndReturn...))
	}
}

// LetsTimePass moves the stopwatch too, since Atomics.wait looks at it.
func (a *agent) LetsTimePass() bool {
	d := a.diversion
	d.WriteWords(a.stopwatch, d.Memory.Uint64(a.stopwatch)+uint64(time.Hour.Microseconds()))
	return a.Script.LetsTimePass()
}

// receive runs the diversion until the agent has sent something, and waits for a command.
func (a *agent) receive(limit time.Duration) (m message, err error) {
	if err := a.diversion.Run(limit); err != nil || a.diversion.Returned() {
		return m, err
	}
	return m, json.Unmarshal(a.message, &m)
}

func (a *agent) send(method string, params any) error {
	command, err := json.Marshal(map[string]any{"method": method, "params": params})
	t := a.diversion.Current()
	if err != nil || uint64(len(command)) > t.Arg(2) || !a.diversion.Write(t.Arg(1), command) {
		return errors.Join(errors.New("the command cannot be given to the inspector"), err)
	}
	t.Answer(int64(len(command)))
	return nil
}

// A refusal is the inspector's. After any other error, the agent is of no more use.
type refusal struct{ error }

// ask gives a command. result may be nil.
func (a *agent) ask(method string, params map[string]any, result any) error {
	if err := a.send(method, params); err != nil {
		return refusal{err}
	}
	m, err := a.receive(commandTime)
	if err != nil {
		return fmt.Errorf("the inspector does not answer: %w", err)
	} else if m.Error != "" {
		return refusal{errors.New(m.Error)}
	} else if result == nil {
		return nil
	}
	return json.Unmarshal(m.Result, result)
}

// inject runs agent.js through V8's own interface, and has setUp give the first commands.
func (a *agent) inject(v8 *image.Module, setUp func() error) (err error) {
	d := a.diversion
	call := func(symbol string, args ...uint64) (result uint64) {
		if err == nil {
			result, err = d.Call(commandTime, v8.Symbol(symbol), args...)
		}
		return result
	}
	isolate, scope := call("_ZN2v87Isolate10GetCurrentEv"), d.Place(make([]byte, 64))
	if isolate == 0 && err == nil {
		return errors.New("the thread that got the request runs no JavaScript")
	}
	call("_ZN2v811HandleScopeC1EPNS_7IsolateE", scope, isolate)
	context := call("_ZN2v87Isolate17GetCurrentContextEv", isolate)
	source := call("_ZN2v86String11NewFromUtf8EPNS_7IsolateEPKcNS_13NewStringTypeEi", isolate, d.Place(agentSource), 0, uint64(len(agentSource)))
	script := call("_ZN2v86Script7CompileENS_5LocalINS_7ContextEEENS1_INS_6StringEEEPNS_12ScriptOriginE", context, source, 0)
	if err != nil {
		return err
	}
	resume, err := d.BeginCall(v8.Symbol("_ZN2v86Script3RunENS_5LocalINS_7ContextEEE"), script, context)
	if err != nil {
		return err
	} else if m, err := a.receive(commandTime); m.Event != "start" {
		return errors.Join(errors.New("no session can be opened; Node.js may have been built without its inspector"), err)
	} else if err := setUp(); err != nil {
		return err
	} else if err := a.send("resume", nil); err != nil {
		return err
	} else if _, err := a.receive(commandTime); err != nil {
		return err
	}
	resume(d)
	call("_ZN2v811HandleScopeD1Ev", scope)
	return err
}
