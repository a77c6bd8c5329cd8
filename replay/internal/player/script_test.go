//go:build linux && amd64

package player

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/recording"
)

// These tests write their recordings by hand: a replay needs no recorder, and no stub.

const (
	codeAt = 0x400000
	dataAt = 0x500000
	heapAt = 0x10000000
	page   = recording.PageSize
	thread = 100

	rax, rcx, rdx, rbx, rsi, rdi, r11 = 0, 1, 2, 3, 6, 7, 11

	readExecute = 5
	sysWrite    = 1
)

type (
	event     = recording.Event
	effect    = recording.Effect
	registers [recording.NumRegisters]uint64
)

var (
	layout = recording.Layout{Gate: 0x401000, ProbeGate: 0x401010, Reserved: 1 << 44, ReservedSize: 128 << 20}
	// initial is ready for write(1, dataAt, 1).
	initial = registers{rax: sysWrite, rdi: 1, rsi: dataAt, rdx: 1, recording.RIP: codeAt}
	exit    = event{Kind: recording.End, Number: recording.Exited}

	// counter adds 1 to the byte at dataAt and makes a call, for ever.
	counter = []byte{
		0xfe, 0x06, // incb (%rsi)
		0x0f, 0x05, // syscall
		0xeb, 0xfa, // jmp back
	}
)

const afterCall = codeAt + 4 // in counter

func crc(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) }

func words(values ...uint64) (b []byte) {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint64(b, v)
	}
	return b
}

func (r registers) digest() uint32 { return crc(words(r[:recording.RIP+1]...)) }

// atCall gives the registers on arrival at a call that returns to next.
func (r registers) atCall(next uint64) registers {
	r[rcx], r[r11], r[recording.RIP] = next, 0x202, next
	return r
}

func set(register int, value uint64) effect {
	return effect{Op: recording.SetRegisters, Value: 1 << register, Data: words(value)}
}

func changes(effects ...effect) event { return event{Kind: recording.Changes, Effects: effects} }

func threadStart(id uint32) event {
	return event{Kind: recording.ThreadStart, Thread: id, Effects: []effect{
		{Op: recording.SetRegisters, Value: 1<<recording.NumRegisters - 1, Data: words(initial[:]...)},
	}}
}

// counts is counter's call, when its byte has reached digit.
func counts(digit byte) event {
	return event{
		Kind: recording.Call, Digest: initial.atCall(afterCall).digest(), Number: sysWrite, Args: []uint64{1, dataAt, 1}, Result: 1,
		Effects: []effect{
			{Op: recording.Sent, Addr: dataAt, Size: 1, Value: uint64(crc([]byte{digit}))},
			{Op: recording.Print, Addr: dataAt, Size: 1, Value: 1},
		},
	}
}

func ordered(order uint64, e event) event {
	e.Order = order
	return e
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A script is a recording that is being written.
type script struct {
	*recording.Writer
	t   *testing.T
	dir string
}

func newScript(t *testing.T) *script { return scriptFor(t, recording.Manifest{Architecture: "amd64"}) }

func scriptFor(t *testing.T, m recording.Manifest) *script {
	dir := t.TempDir()
	w, err := recording.Create(dir, m)
	must(t, err)
	return &script{w, t, dir}
}

func (s *script) file(content []byte) recording.Source {
	digest := sha256.Sum256(content)
	must(s.t, s.AddFile(string(digest[:]), false, func(w io.Writer) error { return frames.Pack(w, content) }))
	return recording.Source{Kind: recording.File, Name: string(digest[:])}
}

// boot returns the two events that start code with the digit 0 at dataAt, and then the others.
func (s *script) boot(code []byte, others ...event) []event {
	start := event{Kind: recording.Start, Layout: layout, Effects: []effect{
		{Op: recording.Map, Addr: codeAt, Size: page, Value: readExecute, Source: s.file(code), Data: []byte("/guest")},
		{Op: recording.Map, Addr: dataAt, Size: page, Value: readWrite},
		{Op: recording.Write, Addr: dataAt, Data: []byte("0")},
	}}
	return append([]event{start, threadStart(thread)}, others...)
}

func (s *script) log(id uint32, events ...event) { s.write(s.AppendLog(id), events) }

func (s *script) keyframe(id uint32, events ...event) {
	s.write(s.AppendLog(recording.RootLog).CreateKeyframe(id), events)
}

// write gives a thread to the events that lack one, and adds an exit if there is no other end.
func (s *script) write(log *recording.LogWriter, events []event) {
	for _, e := range append(slices.Clone(events), exit) {
		if e.Thread == 0 {
			e.Thread = thread
		}
		must(s.t, log.Append(&e))
	}
	must(s.t, log.Close())
}

type outcome struct {
	Result
	stdout, stderr string
	remarks        []string
	err            error
}

func (s *script) replay(o Options) outcome {
	must(s.t, s.Close())
	return replayFolder(s.t, s.dir, o)
}

func replayFolder(t *testing.T, dir string, o Options) (got outcome) {
	r, err := recording.Open(dir)
	must(t, err)
	defer r.Close()
	var stdout, stderr strings.Builder
	if o.Stdout == nil {
		o.Stdout = &stdout
	}
	o.Stderr, o.Remark = &stderr, func(text string) { got.remarks = append(got.remarks, text) }
	got.Result, got.err = Run(r, o)
	got.stdout, got.stderr = stdout.String(), stderr.String()
	return got
}

// replayCode replays one process.
func replayCode(t *testing.T, code []byte, events ...event) outcome {
	s := newScript(t)
	s.log(recording.RootLog, s.boot(code, events...)...)
	return s.replay(Options{})
}

func (o outcome) wantExact(t *testing.T, stdout string) {
	t.Helper()
	if o.err != nil || o.stdout != stdout {
		t.Fatalf("got %q, %v; want %q", o.stdout, o.err, stdout)
	}
}

func errorOf[T error](t *testing.T, o outcome) T {
	t.Helper()
	err, ok := errors.AsType[T](o.err)
	if !ok {
		t.Fatalf("got %v, want a %T", o.err, err)
	}
	return err
}

// wantError expects an error of type T, whose text has each of the phrases.
func wantError[T error](t *testing.T, o outcome, phrases ...string) {
	t.Helper()
	if _, ok := errors.AsType[T](o.err); !ok {
		t.Fatalf("got %v, want a %T", o.err, *new(T))
	}
	for _, phrase := range phrases {
		if !strings.Contains(o.err.Error(), phrase) {
			t.Errorf("%q is not in:\n%.2000v", phrase, o.err)
		}
	}
}
