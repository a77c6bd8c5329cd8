//go:build linux && amd64

package node

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

// maxCopies is how many are kept, for the parts of their results.
const maxCopies = 4

// A pausedStack is the inspector's account of a pause, and the agent's of the calls under way.
type pausedStack struct {
	CallFrames []callFrame
	Data       object // that was thrown
	Calls      []call
}

type callFrame struct {
	CallFrameID      string
	FunctionName     string
	Location         location
	FunctionLocation location
	This             object
	ScopeChain       []struct {
		Type   string
		Object object
	}
}

type call struct {
	location
	URL, FunctionName string
	Awaits            bool // it is no frame, but waits for those before it
	Call              int32
}

func (p *Program) task() uint64 {
	i, _ := slices.BinarySearchFunc(p.trace.entries, p.at, func(e entry, at timeline.Position) int { return e.At.Compare(at) })
	return p.trace.entries[i].Thread
}

// Threads returns the present task.
func (p *Program) Threads() ([]program.Thread, error) {
	if p.view == nil {
		return nil, nil
	}
	return []program.Thread{{ID: p.task(), Name: "main thread"}}, nil
}

// Stack returns the frames of the pause, and then the async functions that await them.
func (p *Program) Stack(task, _ uint64) (frames []program.Frame, err error) {
	r := p.view
	if r == nil || task != p.task() {
		return nil, nil
	}
	var stack pausedStack
	if err := r.ask("stack", nil, &stack); err != nil {
		return nil, err
	}
	add := func(name string, at place, c call) *program.Frame {
		frames = append(frames, program.Frame{
			Function: cmp.Or(name, "(anonymous)"), Path: at.path, Line: at.line, User: p.isUser(at.path), Key: program.Key(p.task(), uint64(c.Call)),
		})
		return &frames[len(frames)-1]
	}
	calls := stack.Calls
	for _, f := range stack.CallFrames {
		var own call
		if i := slices.IndexFunc(calls, func(c call) bool { return !c.Awaits && c.LineNumber == f.Location.LineNumber }); i >= 0 {
			own, calls = calls[i], calls[i+1:]
		}
		frame := add(f.FunctionName, r.placeOf(f.Location), own)
		frame.Evaluate = func(expression string) (program.Value, error) { return p.evaluate(f.CallFrameID, expression) }
		frame.Scopes = []program.Scope{
			{Name: "Locals", Values: func() ([]program.Value, error) { return r.variables(f, "block", "catch", "local", "module") }},
			{Name: "Closure", Values: func() ([]program.Value, error) { return r.variables(f, "closure", "script") }},
		}
	}
	for _, c := range calls {
		at := place{pathOf(c.URL), c.LineNumber + 1}
		if s := cmp.Or(p.scripts[c.URL], p.scripts["file://"+c.URL]); s != nil {
			at, _ = s.placeOf(c.location)
		}
		if c.Awaits {
			add(program.Awaiting+cmp.Or(c.FunctionName, "(anonymous)"), at, c)
		}
	}
	return frames, nil
}

// What Node.js passes to every CommonJS module.
var moduleParameters = []string{"exports", "require", "module", "__filename", "__dirname"}

// variables returns those in some kinds of scope, without any that an inner one hides.
func (a *agent) variables(f callFrame, kinds ...string) (all []program.Value, err error) {
	for _, scope := range slices.Backward(f.ScopeChain) {
		if !slices.Contains(kinds, scope.Type) || scope.Type == "module" && f.FunctionName != "" {
			continue
		}
		values, err := a.parts(scope.Object)
		if err != nil {
			return nil, err
		}
		isModule := slices.ContainsFunc(values, func(v program.Value) bool { return v.Name == "__dirname" })
		for _, v := range values {
			if !isModule || !slices.Contains(moduleParameters, v.Name) {
				all = append(slices.DeleteFunc(all, func(outer program.Value) bool { return outer.Name == v.Name }), v)
			}
		}
	}
	if name := f.This.ClassName; kinds[0] == "block" && f.This.Type == "object" && name != "global" && name != "Object" {
		all = append(all, a.value("this", f.This))
	}
	return all, nil
}

type evaluation struct {
	Result           object
	ExceptionDetails *struct{ Text string }
}

// evaluate uses a copy for an expression that may have side effects.
func (p *Program) evaluate(frame, expression string) (program.Value, error) {
	if p.view == nil {
		return program.Value{}, errors.New("the program has moved")
	}
	var e evaluation
	a, params := p.view.agent, map[string]any{"callFrameId": frame, "expression": expression, "generatePreview": true, "silent": true, "throwOnSideEffect": true}
	ask := func() error {
		p.blocklists.enable(a.diversion)
		defer p.blocklists.disable(a.diversion)
		return a.ask("Debugger.evaluateOnCallFrame", params, &e)
	}
	err := ask()
	if _, refused := err.(refusal); err != nil && !refused {
		p.leave()
		return program.Value{}, errors.Join(err, p.Go(p.Here()))
	} else if e.ExceptionDetails != nil && strings.HasPrefix(e.Result.Description, "EvalError: Possible side-effect") {
		if len(p.copies) == maxCopies {
			p.copies[0].diversion.Close()
			p.copies = p.copies[1:]
		}
		if a, err = a.copy(); err != nil {
			return program.Value{}, err
		}
		p.copies, params["throwOnSideEffect"], e, a.sealed = append(p.copies, a), false, evaluation{}, true
		err = ask()
	}
	if err == nil && e.ExceptionDetails != nil {
		err = errors.New(e.Result.format())
	}
	return a.value(expression, e.Result), err
}
