package traffic

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/reprise-faas/reprise/recording"
)

const stdin = 0

// Commanded reports, after Executed, that the process was started for one call, as a watchdog does it.
// Variables are its Http_* ones, each as NAME=VALUE. The request's body is its stdin, and the response's
// is what it and its descendants print to stream. The result is the head that the variables stand for.
func (p *Process) Commanded(at Point, variables []string, stream int) (text []byte) {
	var h head
	text = h.parseVariables(variables)
	if p.tracker.calls >= maxCalls || p.command.running() != nil {
		return text
	}
	c := p.open(&h, at, at.Thread)
	c.Stream, c.Request = stream, recording.Span{Descriptor: stdin, First: at.Event, Last: at.Event}
	p.command, p.readsBody = causeOf(c), true
	p.readFor(at, c)
	return text
}

// parseVariables fills the head, and returns it as HTTP would have it.
func (h *head) parseVariables(variables []string) []byte {
	target := url.URL{Path: "/"}
	var fields []byte
	for _, variable := range variables {
		name, value, _ := strings.Cut(strings.TrimPrefix(variable, "Http_"), "=")
		switch name {
		case "Method":
			h.method = oneLine(value[:min(len(value), maxMethod)])
		case "Path":
			target.Path = value
		case "Query":
			target.RawQuery = oneLine(value)
		case "ContentLength", "Transfer_Encoding": // stdin has no framing
		default:
			line := oneLine(strings.ReplaceAll(name, "_", "-") + ": " + value)
			h.parseField([]byte(line))
			fields = append(append(fields, line...), "\r\n"...)
		}
	}
	h.target = []byte(target.RequestURI())
	return fmt.Appendf(nil, "%s %s HTTP/1.1\r\n%s\r\n", h.method, h.target, fields)
}

func oneLine(text string) string { return strings.NewReplacer("\r", " ", "\n", " ").Replace(text) }

// commandCall returns the call for which this process, or an ancestor, was started.
func (p *Process) commandCall() *call {
	if c := p.command.alive(); c != nil || p.origin == nil {
		return c
	}
	if c := p.origin.owner.alive(); c != nil && c.Stream != 0 {
		return c
	}
	return nil
}

// readBody takes input if it is the body of the process's own call.
func (p *Process) readBody(at Point, fd int32, size int, inMemory bool) (taken bool) {
	c := p.command.running()
	if c == nil || fd != stdin || !p.readsBody {
		return false
	}
	if c.Request.Last, c.changed = at.Event, true; inMemory {
		c.Request.Size += int64(size)
	} else {
		c.Request.Unseen += int64(size)
	}
	return true
}

// printReply takes output if it is the body of a response.
func (p *Process) printReply(stream, size int) (taken bool) {
	c := p.commandCall()
	if c == nil || stream != c.Stream {
		return stream == recording.StreamReply
	}
	c.Response.Size, c.changed = c.Response.Size+int64(size), true
	return true
}

// commandExited gives the call the status that a watchdog would.
func (p *Process) commandExited(at Point, status int64) {
	switch c := p.command.running(); {
	case c == nil:
	case status == 0:
		c.Status = http.StatusOK
		c.finish(at, recording.OutcomeOK, "")
	default:
		c.Status = http.StatusInternalServerError
		c.finish(at, recording.OutcomeError, fmt.Sprintf("its process exited with status %d", status))
	}
}
