// Package dapclient drives Reprise's debugger by the Debug Adapter Protocol, as an editor does.
package dapclient

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/google/go-dap"
)

// What Reprise's server adds to the protocol.
const (
	// Unsupported is the id of the error that says that only gdb can debug a process.
	Unsupported = 2
	// IntoCalls is the granularity of a step back that enters the calls which it meets.
	IntoCalls = "statement"
)

// ErrClosed means that the server has gone.
var ErrClosed = errors.New("the debugger has ended")

// An Error is a server's answer.
type Error struct {
	ID   int
	Text string
}

func (e *Error) Error() string { return e.Text }

// A Client makes one request at a time. Only Pause may be called meanwhile.
type Client struct {
	// Output gets what the server prints.
	Output func(category, text string)

	in      *bufio.Reader
	writing sync.Mutex
	out     io.Writer
	seq     int
}

// New returns a client that has sent nothing yet.
func New(in io.Reader, out io.Writer) *Client {
	return &Client{in: bufio.NewReader(in), out: out, Output: func(string, string) {}}
}

// message is what a client needs of a response or an event.
type message struct {
	Event      string
	RequestSeq int `json:"request_seq"`
	Success    bool
	Message    string
	Body       json.RawMessage
}

func (c *Client) send(command string, arguments any) (seq int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.seq++
	text, err := json.Marshal(map[string]any{"seq": c.seq, "type": "request", "command": command, "arguments": arguments})
	if err != nil {
		return 0, err
	} else if _, err := fmt.Fprintf(c.out, "Content-Length: %d\r\n\r\n%s", len(text), text); err != nil {
		return 0, ErrClosed
	}
	return c.seq, nil
}

func (c *Client) await(wanted func(*message) bool) (*message, error) {
	for {
		text, err := dap.ReadBaseMessage(c.in)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrClosed, err)
		}
		var m message
		var output dap.OutputEventBody
		if err := json.Unmarshal(text, &m); err != nil || wanted(&m) {
			return &m, err
		} else if m.Event == "output" && json.Unmarshal(m.Body, &output) == nil {
			c.Output(output.Category, output.Output)
		}
	}
}

// Ask makes a request, and returns the body of its response.
func Ask[Body any](c *Client, command string, arguments any) (body Body, err error) {
	seq, err := c.send(command, arguments)
	if err != nil {
		return body, err
	}
	m, err := c.await(func(m *message) bool { return m.RequestSeq == seq })
	if err == nil && !m.Success {
		problem := dap.ErrorResponseBody{Error: &dap.ErrorMessage{}}
		_ = json.Unmarshal(m.Body, &problem) // the id may be missing
		return body, &Error{problem.Error.Id, m.Message}
	} else if err == nil && len(m.Body) > 0 {
		err = json.Unmarshal(m.Body, &body)
	}
	return body, err
}

// Launch begins the session. Breakpoints may be set, and then Move with configurationDone opens it.
func (c *Client) Launch() error {
	_, err := Ask[dap.Capabilities](c, "initialize", dap.InitializeRequestArguments{AdapterID: "reprise", LinesStartAt1: true, ColumnsStartAt1: true})
	if err == nil {
		_, err = Ask[struct{}](c, "launch", struct{}{})
	}
	return err
}

// Move makes a request that ends with a stop.
func (c *Client) Move(command string, arguments any) (stop dap.StoppedEventBody, err error) {
	if _, err := Ask[struct{}](c, command, arguments); err != nil {
		return stop, err
	}
	m, err := c.await(func(m *message) bool { return m.Event == "stopped" })
	if err != nil {
		return stop, err
	}
	return stop, json.Unmarshal(m.Body, &stop)
}

// Pause gives up the move that is under way.
func (c *Client) Pause() { _, _ = c.send("pause", struct{}{}) } // the move gets the error

// Stack returns a thread's frames.
func (c *Client) Stack(thread int) ([]dap.StackFrame, error) {
	body, err := Ask[dap.StackTraceResponseBody](c, "stackTrace", dap.StackTraceArguments{ThreadId: thread})
	return body.StackFrames, err
}

// Locals returns the reference to a frame's, or 0.
func (c *Client) Locals(frame int) (int, error) {
	body, err := Ask[dap.ScopesResponseBody](c, "scopes", dap.ScopesArguments{FrameId: frame})
	if len(body.Scopes) == 0 {
		return 0, err
	}
	return body.Scopes[0].VariablesReference, err
}

// Variables returns those behind a reference.
func (c *Client) Variables(reference int) ([]dap.Variable, error) {
	if reference == 0 {
		return nil, nil
	}
	body, err := Ask[dap.VariablesResponseBody](c, "variables", dap.VariablesArguments{VariablesReference: reference})
	return body.Variables, err
}

// Evaluate returns an expression's value in a frame.
func (c *Client) Evaluate(frame int, expression string) (dap.EvaluateResponseBody, error) {
	return Ask[dap.EvaluateResponseBody](c, "evaluate", dap.EvaluateArguments{FrameId: frame, Expression: expression, Context: "repl"})
}

// Origin goes back to the line that gave a local variable its value.
func (c *Client) Origin(frame int, name string) (stop dap.StoppedEventBody, err error) {
	locals, err := c.Locals(frame)
	if err != nil {
		return stop, err
	}
	info, err := Ask[dap.DataBreakpointInfoResponseBody](c, "dataBreakpointInfo", dap.DataBreakpointInfoArguments{VariablesReference: locals, Name: name})
	id, ok := info.DataId.(string)
	if err != nil {
		return stop, err
	} else if !ok {
		return stop, errors.New(info.Description)
	}
	watch := func(breakpoints ...dap.DataBreakpoint) error {
		_, err := Ask[struct{}](c, "setDataBreakpoints", dap.SetDataBreakpointsArguments{Breakpoints: breakpoints})
		return err
	}
	if err := watch(dap.DataBreakpoint{DataId: id}); err != nil {
		return stop, err
	}
	stop, err = c.Move("reverseContinue", struct{}{})
	return stop, errors.Join(err, watch())
}
