//go:build linux && amd64

// Package node debugs Node.js through V8's inspector, in a diversion.
//
// V8 keeps the lines and variables of compiled code nowhere that could be read from outside, and its
// inspector changes what is allocated, collected and compiled. So the call is run again in a diversion that
// has an inspector session, gets the recorded answers, and has its output compared with the recorded
// digests. If that differs, the user is told.
//
// Each of the user's lines has a breakpoint, whose condition counts. A first run, the trace, lists the
// hits and leaves forks on the way. To go to a hit, a copy of the fork before it runs until the count is
// reached. A line that is passed very often loses its breakpoint, unless the user has one there.
package node

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/internal/diversion"
	"github.com/reprise-faas/reprise/replay/internal/executor"
	"github.com/reprise-faas/reprise/replay/internal/image"
	"github.com/reprise-faas/reprise/replay/internal/player"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

const (
	versionSymbol   = "_ZN4node11per_process8metadataE"
	refillSymbol    = "_ZN2v88internal10MathRandom11RefillCacheEPNS0_7IsolateEm"
	exceptionSymbol = "_ZN2v88internal5Debug11OnException"
	stopwatchSymbol = "_ZN2v84base9TimeTicks3NowEv"
	randomSymbol    = "_ZN2v88internal7Isolate23random_number_generatorEv"
)

// A Program is a Node.js process.
type Program struct {
	*program.Subject
	v8     *image.Module
	origin *agent // before agent.js has run

	blocklists blocklistCall

	scripts map[string]*script // by URL
	pinned  map[place]bool     // lines that never lose their breakpoint
	slow    map[place]bool     // lines from which their function runs with none
	trace   *trace
	said    map[string]bool

	at     timeline.Position
	view   *run     // stands there, unless that is before or after all hits
	copies []*agent // in which expressions have had their side effects
}

// Open returns nil if the process is not Node.js.
func Open(v program.View) (program.Program, error) {
	v8 := image.Defining(v.Modules, versionSymbol)
	if v8 == nil {
		return nil, nil
	}
	m := v.Cursor.Memory()
	version := m.CString(m.Uint64(v8.Symbol(versionSymbol)), 32)
	if !strings.HasPrefix(version, "20.") && !strings.HasPrefix(version, "22.") {
		return nil, &program.UnsupportedError{Runtime: "Node.js " + version, Supported: "Node.js 20 or 22"}
	}
	p := &Program{Subject: v.Subject, v8: v8, scripts: map[string]*script{}, pinned: map[place]bool{}, slow: map[place]bool{}, said: map[string]bool{}}
	event, ok := p.entrance()
	if !ok {
		return nil, &program.UnsupportedError{Runtime: "Node.js with no script file", Supported: "a program that is read from one"}
	} else if err := p.divert(event); err != nil {
		return nil, err
	}
	return p, p.retrace()
}

// entrance returns the event after which the agent is let in: the request, or the first look at the main
// script. At either, Node.js is ready, and V8 is not in the middle of anything.
func (p *Program) entrance() (event int, ok bool) {
	if p.Served() {
		return 0, true
	}
	pid, _ := p.Program()
	isScript := regexp.MustCompile(`\.[cm]?[jt]s$`)
	looks := func(e recording.Event) bool {
		return e.Thread == pid && e.Kind == recording.Call && e.Number != unix.SYS_EXECVE && slices.ContainsFunc(e.Effects, func(f recording.Effect) bool {
			path, _, _ := bytes.Cut(f.Data, []byte{0})
			_, isOwn := p.Texts[string(path)]
			return f.Op == recording.Saw && (isOwn || len(p.Texts) == 0 && isScript.Match(path))
		})
	}
	// Before 20.16, the agent finds Node's modules only once a script is being loaded.
	if event = slices.IndexFunc(p.Events, func(e recording.Event) bool { return e.Number == unix.SYS_OPENAT && looks(e) }); event < 0 {
		event = slices.IndexFunc(p.Events, looks)
	}
	return event, event >= 0
}

// divert prepares the origin. Math.random is seeded, at its first use, from a generator that the inspector
// also draws from. So that generator is put back to what it was then in the exact replay.
func (p *Program) divert(event int) error {
	const stateSize = 24
	var state []byte
	refill, generator := p.v8.Symbol(refillSymbol), func(d *diversion.Diversion) uint64 {
		addr, _ := d.Call(commandTime, p.v8.Symbol(randomSymbol), d.Current().Registers[diversion.RDI]) // or the output will differ
		return addr
	}
	survey := diversion.Survey{Site: p.clockSite(), Traps: map[uint64]func(*diversion.Diversion){}}
	if refill != 0 {
		survey.Traps[refill] = func(d *diversion.Diversion) { state = d.Memory.Bytes(generator(d), stateSize) }
	}
	d, script, err := diversion.NewScript(p.Timeline, event, survey)
	if err != nil {
		return err
	}
	p.origin = &agent{Script: script, diversion: d, thread: p.Events[event].Thread}
	if onException := p.v8.SymbolStarting(exceptionSymbol); onException != 0 {
		flagExceptions(d, onException)
	} else {
		p.say("this build of Node.js hides from the inspector the exceptions that your own lines throw")
	}
	if script.Hurried {
		p.say("the program reads a clock thousands of times in a row; under the inspector it gets only some of those readings, " +
			"so a loop that waits for a time makes fewer passes than it did")
	}
	p.origin.replaceStopwatch(p.v8.Symbol(stopwatchSymbol))
	p.blocklists = findBlocklistCall(p.v8, d.Memory)
	p.blocklists.disable(d)
	if state != nil {
		d.Trap(refill, func(d *diversion.Diversion, _ *diversion.Thread) error {
			d.Write(generator(d), state)
			return nil
		})
	}
	return nil
}

// flagExceptions tells the agent when V8 is reporting one. V8 then evaluates the condition of the statement's
// breakpoint again, and keeps quiet if that is false.
func flagExceptions(d *diversion.Diversion, onException uint64) {
	d.Trap(onException, func(d *diversion.Diversion, t *diversion.Thread) error {
		d.World.(*agent).setWord(sharedThrowing, 1)
		d.Trap(d.Memory.Uint64(t.Registers[diversion.RSP]), func(d *diversion.Diversion, _ *diversion.Thread) error {
			d.World.(*agent).setWord(sharedThrowing, 0)
			flagExceptions(d, onException)
			return nil
		})
		return nil
	})
}

// Each of JavaScript's clocks is reached in one way from the interpreter, and in another from compiled code.
var clockFunctions = []*regexp.Regexp{
	regexp.MustCompile(`JSDate16CurrentTimeValue`), regexp.MustCompile(`PerformanceNow`),
	regexp.MustCompile(`process11BindingData.*(Number|BigInt|Hrtime)`),
}

// clockSite names a site by the clock of JavaScript's that it serves, or else by its nearest callers.
func (p *Program) clockSite() func(*timeline.Memory, *executor.Registers) uint64 {
	const searched, named = 7, 3
	clocks := map[uint64]int{} // by return address
	return func(m *timeline.Memory, r *executor.Registers) uint64 {
		var callers []uint64
		for frame, i := r[diversion.RBP], 0; i < searched; frame, i = m.Uint64(frame), i+1 {
			caller := m.Uint64(frame + 8)
			if !p.v8.Holds(caller) {
				continue
			}
			clock, known := clocks[caller]
			if !known {
				symbol := p.v8.SymbolAt(caller)
				clock = slices.IndexFunc(clockFunctions, func(r *regexp.Regexp) bool { return r.MatchString(symbol) })
				clocks[caller] = clock
			}
			if callers = append(callers, caller); clock >= 0 {
				return uint64(clock)
			}
		}
		return program.Key(callers[:min(len(callers), named)]...)
	}
}

// say makes a remark once.
func (p *Program) say(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !p.said[text] {
		p.said[text] = true
		p.Remark(text)
	}
}

// Close ends the diversions.
func (p *Program) Close() {
	p.leave()
	p.trace.close()
	p.origin.diversion.Close()
}

// Search first traces again, if the selection has lines that the trace lacks.
func (p *Program) Search(d program.Direction, s program.Selection, visit func(program.Hit) (bool, error)) (bool, error) {
	if err := p.pin(s); err != nil {
		return false, err
	}
	entries, lines := p.trace.entries, map[string]map[int]bool{}
	i, step := sort.Search(len(entries), func(i int) bool { return p.at.Before(entries[i].At) }), 1
	if d == program.Backwards {
		i, step = sort.Search(len(entries), func(i int) bool { return !entries[i].At.Before(p.at) })-1, -1
	}
	for ; i >= 0 && i < len(entries); i += step {
		e := &entries[i]
		if _, known := lines[e.Path]; !known {
			lines[e.Path] = s.Lines(e.Path)
		}
		if e.thrown == nil && (s.User && e.User || lines[e.Path][e.Line]) {
			if done, err := visit(e.Hit); done || err != nil {
				return done, err
			}
		}
	}
	return false, nil
}

func (p *Program) pin(s program.Selection) error {
	var added []place
	for _, file := range p.Files() {
		for line := range s.Lines(file) {
			if at := (place{file, line}); !p.pinned[at] && (p.trace.folded[at] || !p.isUser(file) || p.trace.crowded) {
				p.pinned[at], added = true, append(added, at)
			}
		}
	}
	if len(added) == 0 {
		return nil
	}
	err := p.retrace()
	for i := 0; i < len(added) && err != nil; i++ {
		delete(p.pinned, added[i])
	}
	return err
}

// Here is as for a program.Program.
func (p *Program) Here() program.Hit { return program.Hit{At: p.at} }

// Rewind is as for a program.Program.
func (p *Program) Rewind(d program.Direction) error {
	if d == program.Forwards {
		return p.Go(program.Hit{At: timeline.Position{Event: 1 << 61}})
	}
	return p.Go(program.Hit{})
}

// Raised chooses the last exception that was thrown below a frame of the user's, or that rejected a
// promise. Throwing the same one again does not count.
func (p *Program) Raised() (string, error) {
	var chosen *entry
	answered := p.trace.countAt(p.Answered().Event)
	for i, e := range p.trace.entries[:answered] {
		if e.thrown != nil && (e.thrown.belowUser || e.thrown.rejects) && (chosen == nil || chosen.thrown.stack != e.thrown.stack) {
			chosen = &p.trace.entries[i]
		}
	}
	if chosen == nil {
		return "", nil
	}
	text, _, _ := strings.Cut(chosen.thrown.stack, "\n    at ")
	return cmp.Or(text, "an exception"), p.Go(chosen.Hit)
}

// Stuck goes to the last line that began before the time was up. Between two events, that is taken to be in
// a loop if any line there is.
func (p *Program) Stuck() error {
	t, at := p.trace, p.GaveUp()
	event := at.Event
	// The answer that ends a wait comes before that position, and the lines that follow it do not.
	for at.Steps == 0 && event > 0 && event < len(p.Events) && !player.Runs(&p.Events[event-1]) {
		event--
	}
	count := t.countAt(event)
	for i := count - 1; i >= t.countBefore(event); i-- {
		if e := t.entries[i]; t.folded[place{e.Path, e.Line}] {
			return p.Go(e.Hit)
		}
	}
	for _, e := range slices.Backward(t.entries[:count]) {
		if e.User {
			return p.Go(e.Hit)
		}
	}
	return p.Rewind(program.Forwards)
}

// Caller is the task of the request, as agent.js numbers them.
func (p *Program) Caller() uint64 { return firstTask }

// SharesThreads is false: each call has a task.
func (p *Program) SharesThreads() bool { return false }
