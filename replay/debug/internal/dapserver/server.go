//go:build linux && amd64

// Package dapserver offers a session by the Debug Adapter Protocol.
//
// Requests are answered one at a time, in order. A move is answered at once, and ends with a stopped
// event; a pause that comes meanwhile gives it up. A session never ends by itself, since there is always
// a way back.
package dapserver

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/google/go-dap"

	"github.com/reprise-faas/reprise/internal/dapclient"
	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/debug/internal/session"
)

// An Opener starts a session, when a client asks for one.
type Opener func(remark func(text string), interrupted func() bool) (*session.Session, error)

type server struct {
	*session.Session
	open Opener
	out  io.Writer
	seq  int
	err  error // of writing

	pausing, leaving atomic.Bool
	stop             session.Stop
	lastBreakpoint   int
	threads, sources numbering
	handles
}

// Serve answers one client until it leaves.
func Serve(in io.Reader, out io.Writer, open Opener) error {
	s := &server{open: open, out: out}
	requests, done := make(chan dap.RequestMessage, 256), make(chan struct{})
	defer close(done)
	var readErr error
	go func() {
		defer close(requests)
		readErr = s.read(bufio.NewReader(in), requests, done)
	}()
	for r := range requests {
		if s.handle(r); s.err != nil {
			return s.err
		} else if _, last := r.(*dap.DisconnectRequest); last {
			return nil
		}
	}
	return readErr
}

func (s *server) read(in *bufio.Reader, requests chan<- dap.RequestMessage, done <-chan struct{}) error {
	for {
		message, err := dap.ReadProtocolMessage(in)
		if unknown, ok := errors.AsType[*dap.DecodeProtocolMessageFieldError](err); ok {
			message = &dap.Request{ProtocolMessage: dap.ProtocolMessage{Seq: unknown.Seq}, Command: unknown.FieldValue}
		} else if err == io.EOF {
			s.leaving.Store(len(requests) == 0) // a script may send all that it has, and then wait
			return nil
		} else if err != nil {
			s.leaving.Store(true)
			return fmt.Errorf("the client does not speak the Debug Adapter Protocol: %w", err)
		}
		switch message.(type) {
		case *dap.PauseRequest, *dap.DisconnectRequest, *dap.TerminateRequest:
			s.pausing.Store(true)
		}
		if request, ok := message.(dap.RequestMessage); ok {
			select {
			case requests <- request:
			case <-done:
				return nil
			}
		}
	}
}

func (s *server) write(message dap.Message) {
	if s.err == nil {
		s.err = dap.WriteProtocolMessage(s.out, message)
	}
}

func (s *server) header(kind string) dap.ProtocolMessage {
	s.seq++
	return dap.ProtocolMessage{Seq: s.seq, Type: kind}
}

func (s *server) event(name string, body any) {
	s.write(&struct {
		dap.Event
		Body any `json:"body,omitempty"`
	}{dap.Event{ProtocolMessage: s.header("event"), Event: name}, body})
}

func (s *server) say(category, text string) {
	s.event("output", dap.OutputEventBody{Category: category, Output: text + "\n"})
}

// An answer is a response's body, and what is to be done after it has been sent.
type answer struct {
	body any
	then func()
}

func (s *server) handle(r dap.RequestMessage) {
	a, err := s.answer(r)
	request := r.GetRequest()
	response := dap.Response{ProtocolMessage: s.header("response"), RequestSeq: request.Seq, Command: request.Command, Success: err == nil}
	if err != nil {
		problem := &dap.ErrorMessage{Id: 1, Format: "{text}", Variables: map[string]string{"text": err.Error()}, ShowUser: request.Command != "evaluate"}
		if _, ok := errors.AsType[*program.UnsupportedError](err); ok {
			problem.Id = dapclient.Unsupported
		}
		response.Message, a = err.Error(), answer{body: dap.ErrorResponseBody{Error: problem}}
	}
	s.write(&struct {
		dap.Response
		Body any `json:"body,omitempty"`
	}{response, a.body})
	if a.then != nil {
		a.then()
	}
}

var capabilities = dap.Capabilities{
	SupportsConfigurationDoneRequest: true, SupportsStepBack: true, SupportsConditionalBreakpoints: true,
	SupportsLogPoints: true, SupportsEvaluateForHovers: true, SupportsExceptionInfoRequest: true,
	SupportsDataBreakpoints: true, SupportsRestartRequest: true, SupportsLoadedSourcesRequest: true,
	SupportsTerminateRequest: true,
}

func (s *server) answer(request dap.RequestMessage) (answer, error) {
	switch request.(type) {
	case *dap.InitializeRequest:
		return answer{body: capabilities}, nil
	case *dap.LaunchRequest, *dap.AttachRequest:
		return answer{then: func() { s.event("initialized", nil) }}, s.launch()
	case *dap.DisconnectRequest, *dap.SetExceptionBreakpointsRequest:
		return answer{}, nil
	case *dap.TerminateRequest:
		return answer{then: func() { s.event("terminated", nil) }}, nil
	case *dap.PauseRequest:
		s.pausing.Store(false) // it came too late
		return answer{}, nil
	}
	if s.Session == nil {
		return answer{}, errors.New("nothing is being debugged yet: send launch or attach first")
	}
	switch r := request.(type) {
	case *dap.ConfigurationDoneRequest, *dap.RestartRequest:
		return s.move(s.Open)
	case *dap.ContinueRequest:
		a, err := s.move(func() (session.Stop, error) { return s.Continue(program.Forwards) })
		a.body = dap.ContinueResponseBody{AllThreadsContinued: true}
		return a, err
	case *dap.ReverseContinueRequest:
		return s.move(func() (session.Stop, error) { return s.Continue(program.Backwards) })
	case *dap.NextRequest:
		return s.step(program.Forwards, session.Over, r.Arguments.ThreadId)
	case *dap.StepInRequest:
		return s.step(program.Forwards, session.Into, r.Arguments.ThreadId)
	case *dap.StepOutRequest:
		return s.step(program.Forwards, session.Out, r.Arguments.ThreadId)
	case *dap.StepBackRequest:
		if r.Arguments.Granularity == dapclient.IntoCalls {
			return s.step(program.Backwards, session.Into, r.Arguments.ThreadId)
		}
		return s.step(program.Backwards, session.Over, r.Arguments.ThreadId)
	}
	body, err := s.inspect(request)
	return answer{body: body}, err
}

func (s *server) launch() (err error) {
	if s.Session != nil {
		return errors.New("the session has begun already")
	}
	interrupted := func() bool { return s.pausing.Swap(false) || s.leaving.Load() }
	if s.Session, err = s.open(func(text string) { s.say("important", text) }, interrupted); err == nil {
		s.Log = func(text string) { s.say("console", text) }
	}
	return err
}

func (s *server) step(d program.Direction, stride session.Stride, number int) (answer, error) {
	thread, err := s.thread(number)
	if err != nil {
		return answer{}, err
	}
	return s.move(func() (session.Stop, error) { return s.Step(d, stride, thread) })
}

var reasons = map[session.Reason]string{
	session.Stepped: "step", session.AtBreakpoint: "breakpoint", session.Changed: "data breakpoint", session.Failed: "exception",
	session.AtStart: "entry", session.AtEnd: "end", session.Paused: "pause",
}

func (s *server) move(how func() (session.Stop, error)) (answer, error) {
	return answer{then: func() {
		var err error
		s.handles = handles{}
		if s.stop, err = how(); err != nil {
			s.stop = session.Stop{Reason: session.Paused, Text: err.Error()}
		}
		body := dap.StoppedEventBody{
			Reason: reasons[s.stop.Reason], Description: s.stop.Text, Text: s.stop.Text,
			AllThreadsStopped: true, HitBreakpointIds: s.stop.Breakpoints,
		}
		if threads, _ := s.Threads(); len(threads) > 0 { // a request for them gets the error
			body.ThreadId = s.threads.number(threads[0].ID)
		}
		s.event("stopped", body)
	}}, nil
}
