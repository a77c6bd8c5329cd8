// Package compare sets recorded calls beside each other: two, to see why they went differently, or those of
// a chain of functions, to see in what order they used the same objects. docs/comparing.md is the manual.
//
// Each call is replayed, since a recording has neither what a function sent nor the plaintext of TLS. Where
// that fails, the call's timeline stands in, and the report says so. Reports are masked, but not escaped.
package compare

import (
	"io"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/internal/report"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/debug"
)

// maxBody is how much of a request's body, and of a response's, is compared.
const maxBody = 16 << 20

// A Call is one to be replayed.
type Call struct {
	Recording  *recording.Recording
	Invocation *recording.Invocation
	Options    replay.Options
}

// A Summary says which call is meant.
type Summary struct {
	ID       uuid.UUID         `json:"id"`
	Function string            `json:"function"`
	Method   string            `json:"method"`
	Target   string            `json:"path"`
	Started  time.Time         `json:"started"`
	Duration time.Duration     `json:"durationNs"`
	Status   int               `json:"status"`
	Outcome  recording.Outcome `json:"outcome"`
	Problem  string            `json:"problem,omitempty"` // why it has no exact replay
}

func summarise(inv *recording.Invocation, m *mask.Masker, problem error) Summary {
	s := Summary{inv.ID, inv.Function, inv.Method, m.Target(inv.Target), inv.Started, inv.Duration, inv.Status, inv.Outcome, ""}
	if problem != nil {
		s.Problem = m.Text(problem.Error())
	}
	return s
}

// A Comparison is how two calls differ.
type Comparison struct {
	A Summary `json:"a"`
	B Summary `json:"b"`

	Request  Differences `json:"request"`
	Outbound []Pair      `json:"outbound"` // those that differ, objects among them
	Alike    int         `json:"outboundAlike"`
	Response Differences `json:"response"`
	Time     Times       `json:"time"`

	Code        *debug.Parting `json:"code"`
	CodeProblem string         `json:"codeProblem,omitempty"` // why that is nil
}

// A side is one of the two, as its replays have shown it. Nothing in it is masked.
type side struct {
	Call
	request, response *report.Message
	exchanges         []*exchange
	problem           error
}

func examine(c Call, m *mask.Masker) *side {
	s := &side{Call: c}
	r := report.New(c.Recording, c.Invocation, report.Options{MaxBody: maxBody, Replay: func(request, response io.Writer) error {
		o := c.Options
		o.Request, o.Response = request, response
		_, s.problem = replay.Invocation(c.Recording, c.Invocation, o)
		return s.problem
	}})
	s.request, s.response = r.Request, r.Response
	if s.exchanges = noted(c.Invocation); s.problem == nil {
		s.exchanges, s.problem = c.exchanges()
	}
	for _, x := range s.exchanges {
		x.teach(m)
	}
	teach(m, s.response)
	teach(m, s.request)
	return s
}

func teach(m *mask.Masker, message *report.Message) {
	if message != nil {
		m.Learn(message.Body.Text)
		m.Learn(message.Line)
		for _, h := range message.Headers {
			m.Learn(h.Name + ": " + h.Value)
		}
	}
}

// Calls compares two. The masker learns their secrets; the nil one shows them.
func Calls(a, b Call, m *mask.Masker) *Comparison {
	x, y := examine(a, m), examine(b, m)
	c := &Comparison{
		A: summarise(a.Invocation, m, x.problem), B: summarise(b.Invocation, m, y.problem),
		Request: compareRequests(x, y).shown(m), Response: compareResponses(x, y).shown(m), Outbound: []Pair{},
		Time: Times{A: x.spent(), B: y.spent()},
	}
	pairs := align(x.exchanges, y.exchanges)
	for _, p := range pairs {
		if shown := p.compare(m); len(shown.Differences) > 0 {
			c.Outbound = append(c.Outbound, shown)
		} else {
			c.Alike++
		}
	}
	c.Time.Outbound = slowest(pairs, m)
	if x.problem != nil || y.problem != nil {
		c.CodeProblem = "that takes an exact replay of both"
	} else if parting, err := debug.Part(a.target(), b.target()); err != nil {
		c.CodeProblem = m.Text(err.Error())
	} else {
		c.Code = maskParting(parting, m)
	}
	return c
}

func (c Call) target() debug.Target {
	return debug.Target{Recording: c.Recording, Invocation: c.Invocation, Options: c.Options}
}

func maskParting(p *debug.Parting, m *mask.Masker) *debug.Parting {
	for _, f := range []*debug.Failure{p.FailureA, p.FailureB} {
		if f != nil {
			f.Text, f.Reason = m.Text(f.Text), m.Text(f.Reason)
		}
	}
	for _, place := range []*debug.Place{p.Last, p.NextA, p.NextB} {
		if place != nil {
			place.Text = m.Text(place.Text)
		}
	}
	for i, v := range p.Values {
		d := Difference{What: v.Name, A: v.A, B: v.B, name: v.Name}.shown(m)
		p.Values[i].A, p.Values[i].B = d.A, d.B
	}
	return p
}
