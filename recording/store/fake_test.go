package store

import (
	"crypto/sha256"
	"io"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/recording"
)

// A fake is a recorded server. Its processes remember every request, and copy them into their keyframes.
type fake struct {
	*rig
	subject   Subject
	sink      *Writer
	w         *recording.Writer
	processes []*fakeProcess
	calls     []*fakeCall
	keyframes uint32
}

type fakeProcess struct {
	*fake
	id     uint32
	log    *recording.LogWriter
	memory []string
	ended  bool
}

type fakeCall struct {
	recording.Invocation
	secret string
	at     time.Time
}

var library = strings.Repeat("a library that all recordings share\n", 100)

func (r *rig) serve() (*fake, *fakeProcess) {
	return r.serveAs(Subject{ID: uuid.Must(uuid.NewV7()), Function: "f"})
}

func (r *rig) serveAs(subject Subject) (*fake, *fakeProcess) {
	r.t.Helper()
	subject.Manifest = recording.Manifest{Architecture: "amd64", Command: []string{"server", "--secret-flag"}, Started: r.now()}
	f := &fake{rig: r, subject: subject}
	f.attach()
	r.t.Cleanup(func() { f.sink.Drop() })
	p := f.newProcess()
	p.append(recording.Start, 0, recording.Effect{Op: recording.Map, Size: 1, Source: f.file(library, true)})
	return f, p
}

func (f *fake) attach() {
	f.t.Helper()
	sink, err := f.Append(f.subject)
	f.must(err)
	f.sink, f.w = sink, recording.NewWriter(sink)
}

func (f *fake) newProcess() *fakeProcess {
	id := uint32(len(f.processes) + 1)
	p := &fakeProcess{fake: f, id: id, log: f.w.AppendLog(id)}
	f.processes = append(f.processes, p)
	return p
}

func digestOf(content string) string {
	digest := sha256.Sum256([]byte(content))
	return string(digest[:])
}

func (f *fake) file(content string, common bool) recording.Source {
	f.t.Helper()
	f.must(f.w.AddFile(digestOf(content), common, func(w io.Writer) error { return frames.Pack(w, []byte(content)) }))
	return recording.Source{Kind: recording.File, Name: digestOf(content)}
}

// flush commits without waiting.
func (f *fake) flush() error {
	for _, p := range f.processes {
		if err := p.log.Flush(); err != nil {
			return err
		}
	}
	return f.w.Commit()
}

// commit returns when all is stored.
func (f *fake) commit() {
	f.t.Helper()
	f.must(f.flush())
	for q := f.sink.queue; ; time.Sleep(200 * time.Microsecond) {
		q.room.L.Lock()
		idle := q.pending == 0
		if q.room.L.Unlock(); idle {
			break
		}
	}
	f.must(f.sink.failure())
}

func (f *fake) close() {
	f.t.Helper()
	for _, p := range f.processes {
		p.exit()
	}
	f.must(f.w.Close())
}

// succeed is what a recorder's heir does.
func (f *fake) succeed() {
	f.t.Helper()
	f.w.Drop()
	f.attach()
	for _, p := range f.processes {
		if !p.ended {
			p.log = f.w.AppendLog(p.id)
			p.append(recording.Gap, 0)
			p.keyframe(true)
		}
	}
}

func (p *fakeProcess) append(kind recording.Kind, number uint32, effects ...recording.Effect) (event uint64) {
	p.t.Helper()
	event = p.log.Next()
	p.must(p.log.Append(&recording.Event{Kind: kind, Number: number, Time: p.now().Sub(p.subject.Manifest.Started), Effects: effects}))
	return event
}

func (p *fakeProcess) paged(log *recording.LogWriter, text string) recording.Effect {
	p.t.Helper()
	offset, err := log.AddData([]byte(text))
	p.must(err)
	return recording.Effect{Op: recording.Copy, Size: uint64(len(text)), Offset: offset, Source: recording.Source{Kind: recording.Pages}}
}

// begin takes a request, whose secret gets into an event, a pack, a file and the catalog.
func (p *fakeProcess) begin() *fakeCall {
	p.t.Helper()
	c := &fakeCall{secret: "secret-" + uuid.NewString()}
	p.append(recording.Changes, 0, recording.Effect{Op: recording.Write, Data: []byte("the head of " + c.secret)})
	file := recording.Effect{Op: recording.Copy, Size: 1, Source: p.file("a file with "+c.secret, false)}
	first := p.append(recording.Call, 0, p.paged(p.log, c.secret), file, recording.Effect{Op: recording.Received, Size: 1})
	c.Invocation = recording.Invocation{
		ID: uuid.Must(uuid.NewV7()), CallID: c.secret, Method: "GET", Target: "/" + c.secret, Started: p.now(),
		Recording: p.subject.ID, Log: p.id, Request: recording.Span{First: first, Last: first},
		Timeline: []recording.Moment{{Kind: recording.MomentStdout, Log: p.id, Event: first, Text: c.secret}},
	}
	p.memory = append(p.memory, c.secret)
	return c
}

func (p *fakeProcess) end(c *fakeCall, outcome recording.Outcome) *fakeCall {
	p.t.Helper()
	c.LastEvent, c.Outcome, c.at = p.append(recording.Call, 1), outcome, p.now()
	p.sink.AddInvocation(&c.Invocation)
	p.calls = append(p.calls, c)
	return c
}

func (p *fakeProcess) call() *fakeCall { return p.end(p.begin(), recording.OutcomeOK) }

func (p *fakeProcess) keyframe(complete bool) {
	p.t.Helper()
	p.keyframes++
	p.append(recording.Keyframe, p.keyframes)
	k := p.log.CreateKeyframe(p.keyframes)
	p.must(k.Append(&recording.Event{Kind: recording.Start, Effects: []recording.Effect{{Op: recording.Map, Size: 1, Source: p.file(library, true)}}}))
	for _, secret := range p.memory {
		p.must(k.Append(&recording.Event{Kind: recording.Changes, Effects: []recording.Effect{p.paged(k, secret)}}))
	}
	if complete {
		p.must(k.Append(&recording.Event{Kind: recording.End}))
		p.must(k.Close())
	} else {
		p.must(k.Flush())
	}
}

func (p *fakeProcess) fork() *fakeProcess {
	p.t.Helper()
	child := p.newProcess()
	child.memory = append(child.memory, p.memory...)
	p.append(recording.Child, child.id)
	child.append(recording.Forked, 0)
	return child
}

func (p *fakeProcess) exit() {
	p.t.Helper()
	if !p.ended {
		p.append(recording.End, 0)
		p.must(p.log.Close())
		p.ended = true
	}
}
