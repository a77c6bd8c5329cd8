//go:build linux && amd64

package dapserver

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-dap"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/debug/internal/session"
)

// A numbering gives things the small numbers, from 1, that the protocol wants.
type numbering []any

func (n *numbering) number(thing any) int {
	if i := slices.Index(*n, thing); i >= 0 {
		return i + 1
	}
	*n = append(*n, thing)
	return len(*n)
}

func lookUp[T any](all []T, number int, what string) (thing T, err error) {
	if number < 1 || number > len(all) {
		return thing, fmt.Errorf("there is no %s %d here", what, number)
	}
	return all[number-1], nil
}

// handles last until the next move.
type handles struct {
	frames []program.Frame
	groups []group
}

// A group is a scope, or the parts of a value.
type group struct {
	values func() ([]program.Value, error)
	frame  uint64 // whose locals they are, if they are
}

func (h *handles) group(values func() ([]program.Value, error), frame uint64) int {
	if values == nil {
		return 0
	}
	h.groups = append(h.groups, group{values, frame})
	return len(h.groups)
}

func (s *server) thread(number int) (uint64, error) {
	id, err := lookUp(s.threads, number, "thread")
	if err != nil {
		return 0, err
	}
	return id.(uint64), nil
}

// inspect answers the requests that do not move.
func (s *server) inspect(request dap.RequestMessage) (body any, err error) {
	switch r := request.(type) {
	case *dap.ThreadsRequest:
		threads, err := s.Threads()
		all := []dap.Thread{}
		for _, t := range threads {
			all = append(all, dap.Thread{Id: s.threads.number(t.ID), Name: t.Name})
		}
		return dap.ThreadsResponseBody{Threads: all}, err
	case *dap.StackTraceRequest:
		return s.stackTrace(r.Arguments)
	case *dap.ScopesRequest:
		return s.scopes(r.Arguments.FrameId)
	case *dap.VariablesRequest:
		return s.variables(r.Arguments.VariablesReference)
	case *dap.EvaluateRequest:
		return s.evaluate(r.Arguments)
	case *dap.SourceRequest:
		return s.sourceText(r.Arguments)
	case *dap.LoadedSourcesRequest:
		all := []dap.Source{}
		for _, file := range s.Subject.TextPaths() {
			all = append(all, *s.source(file, true))
		}
		return dap.LoadedSourcesResponseBody{Sources: all}, nil
	case *dap.ExceptionInfoRequest:
		name, _, _ := strings.Cut(s.stop.Text, ":")
		return dap.ExceptionInfoResponseBody{ExceptionId: name, Description: s.stop.Text, BreakMode: "userUnhandled"}, nil
	case *dap.SetBreakpointsRequest:
		return s.setBreakpoints(r.Arguments), nil
	case *dap.DataBreakpointInfoRequest:
		return s.dataBreakpointInfo(r.Arguments), nil
	case *dap.SetDataBreakpointsRequest:
		return s.setDataBreakpoints(r.Arguments.Breakpoints), nil
	}
	return nil, fmt.Errorf("the request %.40q is not supported; a replay cannot be changed", request.GetRequest().Command)
}

func (s *server) source(file string, user bool) *dap.Source {
	source := &dap.Source{Name: path.Base(file), Path: file}
	if _, ok := s.Source(file); ok {
		source.SourceReference, source.Origin = s.sources.number(file), "from the recording"
	}
	if !user {
		source.PresentationHint = "deemphasize"
	}
	return source
}

// pathOf returns the recorded path of a source that came from here, and otherwise the client's own.
func (s *server) pathOf(source *dap.Source, reference int) string {
	if source != nil && source.SourceReference != 0 {
		reference = source.SourceReference
	}
	if file, err := lookUp(s.sources, reference, "source"); err == nil {
		return file.(string)
	} else if source == nil {
		return ""
	}
	return source.Path
}

func (s *server) sourceText(a dap.SourceArguments) (any, error) {
	file := s.pathOf(a.Source, a.SourceReference)
	if known, err := s.Resolve(file); err == nil {
		file = known
	}
	if text, ok := s.Source(file); ok {
		return dap.SourceResponseBody{Content: text}, nil
	}
	return nil, fmt.Errorf("the recording does not have the text of %s", file)
}

func (s *server) stackTrace(a dap.StackTraceArguments) (any, error) {
	thread, err := s.thread(a.ThreadId)
	if err != nil {
		return nil, err
	}
	frames, err := s.Stack(thread, 0)
	body := dap.StackTraceResponseBody{StackFrames: []dap.StackFrame{}, TotalFrames: len(frames)}
	if frames = frames[min(max(a.StartFrame, 0), len(frames)):]; a.Levels > 0 {
		frames = frames[:min(a.Levels, len(frames))]
	}
	for _, f := range frames {
		s.frames = append(s.frames, f)
		frame := dap.StackFrame{Id: len(s.frames), Name: f.Function, Line: f.Line, Column: 1, Source: s.source(f.Path, f.User)}
		if !f.User {
			frame.PresentationHint = "subtle"
		}
		body.StackFrames = append(body.StackFrames, frame)
	}
	return body, err
}

func (s *server) scopes(number int) (any, error) {
	frame, err := lookUp(s.frames, number, "frame")
	scopes := []dap.Scope{}
	for i, each := range frame.Scopes {
		scope := dap.Scope{Name: each.Name, Expensive: true, VariablesReference: s.group(each.Values, 0)}
		if i == 0 {
			scope.Expensive, scope.PresentationHint, s.groups[len(s.groups)-1].frame = false, "locals", frame.Key
		}
		scopes = append(scopes, scope)
	}
	return dap.ScopesResponseBody{Scopes: scopes}, err
}

func (s *server) variables(number int) (any, error) {
	g, err := lookUp(s.groups, number, "group of variables")
	if err != nil {
		return nil, err
	}
	values, err := g.values()
	variables := []dap.Variable{}
	for _, v := range values {
		variables = append(variables, dap.Variable{Name: v.Name, Value: v.Text, Type: v.Type, VariablesReference: s.group(v.Parts, 0)})
	}
	return dap.VariablesResponseBody{Variables: variables}, err
}

func (s *server) evaluate(a dap.EvaluateArguments) (any, error) {
	frame, err := lookUp(s.frames, a.FrameId, "frame")
	if a.FrameId == 0 {
		frame, err = s.Frame()
	}
	if err != nil {
		return nil, err
	} else if frame.Evaluate == nil {
		return nil, errors.New("this frame has no variables to evaluate with")
	}
	v, err := frame.Evaluate(a.Expression)
	return dap.EvaluateResponseBody{Result: v.Text, Type: v.Type, VariablesReference: s.group(v.Parts, 0)}, err
}

func (s *server) setBreakpoints(a dap.SetBreakpointsArguments) any {
	var breakpoints []session.Breakpoint
	for _, b := range a.Breakpoints {
		s.lastBreakpoint++
		breakpoints = append(breakpoints, session.Breakpoint{ID: s.lastBreakpoint, Line: b.Line, Condition: b.Condition, Message: b.LogMessage})
	}
	doubts := s.SetBreakpoints(s.pathOf(&a.Source, 0), breakpoints)
	body := dap.SetBreakpointsResponseBody{Breakpoints: []dap.Breakpoint{}}
	for i, b := range breakpoints {
		set := dap.Breakpoint{Id: b.ID, Verified: doubts[i] == nil, Line: b.Line}
		if doubts[i] != nil {
			set.Message = doubts[i].Error()
		}
		body.Breakpoints = append(body.Breakpoints, set)
	}
	return body
}

func (s *server) dataBreakpointInfo(a dap.DataBreakpointInfoArguments) any {
	if g, err := lookUp(s.groups, a.VariablesReference, "scope"); err == nil && g.frame != 0 {
		return dap.DataBreakpointInfoResponseBody{
			DataId: fmt.Sprint(g.frame, " ", a.Name), Description: a.Name, AccessTypes: []dap.DataBreakpointAccessType{"write"},
		}
	}
	return dap.DataBreakpointInfoResponseBody{Description: "only a local variable can be watched"}
}

func (s *server) setDataBreakpoints(breakpoints []dap.DataBreakpoint) any {
	s.Watch("", 0)
	body := dap.SetDataBreakpointsResponseBody{Breakpoints: []dap.Breakpoint{}}
	for i, b := range breakpoints {
		key, name, _ := strings.Cut(b.DataId, " ")
		frame, err := strconv.ParseUint(key, 10, 64)
		set := dap.Breakpoint{Verified: err == nil && i == len(breakpoints)-1}
		if set.Verified {
			s.Watch(name, frame)
		} else {
			set.Message = "only one local variable is watched at a time"
		}
		body.Breakpoints = append(body.Breakpoints, set)
	}
	return body
}
