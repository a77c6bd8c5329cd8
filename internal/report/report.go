// Package report tells the story of one invocation: its request, what the function did, and its response.
//
// The timeline was noted while the call was recorded. The messages were not: a replay computes them
// again. Without one there is no response, but the request is input, and so can be read from the log.
package report

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/recording"
)

// Options says how a Report is made.
type Options struct {
	// Replay writes the messages as they were on the wire. Its error is given as the report's Problem.
	Replay func(request, response io.Writer) error
	// Masker hides secrets, and learns those of the messages. The nil one shows them.
	Masker *mask.Masker
	// MaxBody is how many bytes of each body are kept, after decompression.
	MaxBody int
}

// A Report is an invocation as it is shown. Its text is masked, but not escaped.
type Report struct {
	ID          uuid.UUID         `json:"id"`
	CallID      string            `json:"callId"`
	Traceparent string            `json:"traceparent,omitempty"`
	Function    string            `json:"function"`
	Method      string            `json:"method"`
	Target      string            `json:"path"`
	Started     time.Time         `json:"started"`
	Duration    time.Duration     `json:"durationNs"`
	Status      int               `json:"status"`
	Outcome     recording.Outcome `json:"outcome"`
	Detail      string            `json:"detail,omitempty"`

	Recording  uuid.UUID `json:"recording"`
	Log        uint32    `json:"log"`
	FirstEvent uint64    `json:"firstEvent"`
	LastEvent  uint64    `json:"lastEvent"`
	Replayed   bool      `json:"replayed"`
	Problem    string    `json:"problem,omitempty"` // why it was not

	Request  *Message           `json:"request"`  // nil if it cannot be had
	Response *Message           `json:"response"` // likewise, or if there was none
	Timeline []recording.Moment `json:"timeline"`
	Omitted  int                `json:"omitted,omitempty"`

	Parent uuid.UUID  `json:"parent,omitzero"` // the call that made it
	Tree   []Relative `json:"tree,omitempty"`  // for the caller of New to fill in
}

// New makes the report of an invocation, as far as it can. The recording is nil if it cannot be opened.
func New(r *recording.Recording, in *recording.Invocation, o Options) *Report {
	request, response := newCapture(o.MaxBody), newCapture(o.MaxBody)
	err := o.Replay(request, response)
	request.finish()
	response.finish()
	if err != nil {
		// What a failed replay wrote is not to be trusted.
		if request, response.head = newCapture(o.MaxBody), nil; r != nil {
			request.broken = readRequest(request, r, in) != nil
		}
		request.finish()
	}

	m := o.Masker
	if err == nil {
		m.Learn(string(response.body))
	}
	for _, text := range [][]byte{request.body, response.head, []byte(in.Target), request.head} {
		m.Learn(string(text))
	}
	report := &Report{
		ID: in.ID, CallID: in.CallID, Traceparent: in.Traceparent, Function: in.Function, Method: in.Method,
		Target: m.Target(in.Target), Started: in.Started, Duration: in.Duration, Status: in.Status,
		Outcome: in.Outcome, Detail: in.Detail,
		Recording: in.Recording, Log: in.Log, FirstEvent: in.Request.First, LastEvent: in.LastEvent, Replayed: err == nil,
		Request: request.message(m, in.Request), Response: response.message(m, in.Response),
		Timeline: maskTimeline(m, in.Timeline), Omitted: in.Omitted, Parent: in.Parent,
	}
	if err != nil {
		report.Problem = m.Text(err.Error())
	}
	return report
}

func maskTimeline(m *mask.Masker, timeline []recording.Moment) []recording.Moment {
	timeline = append([]recording.Moment{}, timeline...)
	// Stalls are not the function's doing. A trace has them.
	timeline = slices.DeleteFunc(timeline, func(m recording.Moment) bool { return m.Kind == recording.MomentStall })
	inKey := false // a private key that is printed takes many lines
	for i := range timeline {
		moment := &timeline[i]
		if !slices.Contains([]recording.MomentKind{recording.MomentStdout, recording.MomentStderr, recording.MomentRedis, recording.MomentPostgres}, moment.Kind) {
			moment.Text = m.Target(moment.Text)
			continue
		}
		if strings.Contains(moment.Text, "PRIVATE KEY") {
			inKey = strings.Contains(moment.Text, "-----BEGIN") && !strings.Contains(moment.Text, "-----END")
		} else if inKey && m != nil {
			moment.Text = mask.Mark
		}
		moment.Text = m.Text(moment.Text)
	}
	return timeline
}
