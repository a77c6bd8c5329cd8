package store

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
)

// A listedServer records a pretended server, whose calls all differ and take two events each.
type listedServer struct {
	t      testing.TB
	id     uuid.UUID
	sink   *Writer
	writer *recording.Writer
	log    *recording.LogWriter
	random *rand.Rand

	now       time.Time
	started   time.Time
	keyframes uint32
}

func listedCheck(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A listedStore keeps its remarks.
type listedStore struct {
	*Store
	t       testing.TB
	remarks []string
}

func openListed(t testing.TB, c Config) *listedStore {
	t.Helper()
	s := &listedStore{t: t}
	if c.Remark = func(text string) { s.remarks = append(s.remarks, text) }; c.Home == "" {
		c.Home = t.TempDir()
	}
	var err error
	s.Store, err = Open(c)
	listedCheck(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func (s *listedStore) serve(function string, at time.Time) *listedServer {
	server := s.resume(Subject{ID: uuid.New(), Function: function}, at)
	server.event(&recording.Event{Kind: recording.Start, Text: "/bin/server"})
	return server
}

func (s *listedStore) resume(subject Subject, at time.Time) *listedServer {
	subject.Manifest = recording.Manifest{Command: []string{"server", subject.Function}, Started: at}
	sink, err := s.Append(subject)
	listedCheck(s.t, err)
	writer := recording.NewWriter(sink)
	s.t.Cleanup(writer.Drop)
	return &listedServer{
		t: s.t, id: subject.ID, sink: sink, writer: writer, log: writer.AppendLog(1), now: at, started: at,
		random: rand.New(rand.NewPCG(uint64(at.UnixNano()), uint64(len(subject.Function)))),
	}
}

func (s *listedServer) event(e *recording.Event) uint64 {
	number := s.log.Next()
	e.Time = s.now.Sub(s.started)
	listedCheck(s.t, s.log.Append(e))
	return number
}

func (s *listedServer) keyframe(complete bool) {
	s.keyframes++
	s.event(&recording.Event{Kind: recording.Keyframe, Number: s.keyframes})
	keyframe := s.log.CreateKeyframe(s.keyframes)
	listedCheck(s.t, keyframe.Append(&recording.Event{Kind: recording.Start}))
	if listedCheck(s.t, keyframe.Flush()); complete {
		listedCheck(s.t, keyframe.Append(&recording.Event{Kind: recording.End}))
		listedCheck(s.t, keyframe.Close())
	}
}

// begin returns a running call, which is not yet listed.
func (s *listedServer) begin() *recording.Invocation {
	r := s.random
	s.now = s.now.Add(time.Millisecond)
	var id, callID uuid.UUID
	binary.BigEndian.PutUint64(id[:], uint64(s.now.UnixMilli())<<16|0x7000)
	binary.BigEndian.PutUint64(id[8:], r.Uint64()>>2|1<<63)
	binary.BigEndian.PutUint64(callID[:], r.Uint64())
	binary.BigEndian.PutUint64(callID[8:], r.Uint64())
	event, order := s.event(&recording.Event{Kind: recording.Call}), r.IntN(1e8)
	return &recording.Invocation{
		ID: id, CallID: callID.String(), Traceparent: fmt.Sprintf("00-%016x%016x-%016x-01", r.Uint64(), r.Uint64(), r.Uint64()),
		Method: "POST", Target: fmt.Sprintf("/orders/%d/%s?user=%d", order, []string{"pay", "ship"}[r.IntN(2)], r.IntN(1e6)),
		Started: s.now.UTC(), Outcome: recording.OutcomeRunning, Log: 1, LastEvent: event,
		Request: recording.Span{Descriptor: 4, First: event, Last: event, Size: 200 + r.Int64N(100)},
		Timeline: []recording.Moment{{
			Kind: recording.MomentStdout, At: time.Duration(r.IntN(1e5)), Log: 1, Event: event,
			Text: fmt.Sprintf("charged order %d with %d cents, receipt %012x", order, r.IntN(1e5), r.Uint64()>>16),
		}},
	}
}

func (s *listedServer) end(call *recording.Invocation, status int) *recording.Invocation {
	call.LastEvent = s.event(&recording.Event{Kind: recording.Call})
	call.Response = recording.Span{Descriptor: 4, First: call.LastEvent, Last: call.LastEvent, Size: 100 + s.random.Int64N(100)}
	call.Duration, call.Status, call.Outcome = time.Duration(s.random.IntN(1e6)), status, recording.OutcomeOK
	if status >= 500 {
		call.Outcome = recording.OutcomeError
	}
	s.sink.AddInvocation(call)
	return call
}

func (s *listedServer) call(status int) *recording.Invocation { return s.end(s.begin(), status) }

func (s *listedServer) commit() {
	listedCheck(s.t, s.log.Flush())
	listedCheck(s.t, s.writer.Commit())
}

// flush waits for the commits, as a supervisor's death does not.
func (s *listedServer) flush() {
	s.commit()
	for want := s.log.Next() - 1; ; time.Sleep(time.Millisecond) {
		s.sink.mu.Lock()
		stored := s.sink.tip.Logs[1].Events
		s.sink.mu.Unlock()
		if listedCheck(s.t, s.sink.failure()); stored == want {
			return
		}
	}
}

func (s *listedServer) close() {
	s.event(&recording.Event{Kind: recording.End})
	listedCheck(s.t, s.log.Close())
	listedCheck(s.t, s.writer.Close())
}

func (s *listedStore) list(f Filter) (calls []*recording.Invocation) {
	s.t.Helper()
	for call, err := range s.List(s.t.Context(), f) {
		listedCheck(s.t, err)
		calls = append(calls, call)
	}
	return calls
}

func (s *listedStore) find(call *recording.Invocation) *recording.Invocation {
	s.t.Helper()
	found, err := s.Find(s.t.Context(), call.ID.String())
	listedCheck(s.t, err)
	return found
}

// wantRemark also forgets the remarks so far.
func (s *listedStore) wantRemark(words string) {
	s.t.Helper()
	if all := strings.Join(s.remarks, "\n"); !strings.Contains(all, words) {
		s.t.Errorf("the remarks are %q; want %q", all, words)
	}
	s.remarks = nil
}

func listedError(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v; want %q", err, words)
	}
}
