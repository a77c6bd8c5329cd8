//go:build linux && amd64

package player

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/recording"
)

const golden = "../../../recording/testdata/format1"

func TestGolden(t *testing.T) {
	got := replayFolder(t, golden, Options{})
	got.wantExact(t, "count 1\ncount 2\ncount 7\n")
	if want := (Result{Status: 7, Events: 19, Processes: 2, Jumps: 1}); got.Result != want {
		t.Errorf("got %+v, want %+v", got.Result, want)
	}
	if got.stderr != "file\ndata\n" || !slices.Equal(got.remarks, []string{"a remark"}) {
		t.Errorf("got %q and %q", got.stderr, got.remarks)
	}
}

func TestGoldenFromItsKeyframe(t *testing.T) {
	replayFolder(t, golden, Options{From: 10 * time.Millisecond}).wantExact(t, "count 7\n")
	wantError[error](t, replayFolder(t, golden, Options{From: time.Second}), "no keyframe after 1s")
}

func TestOutputIsComputed(t *testing.T) {
	input := changes(effect{Op: recording.Write, Addr: dataAt, Data: []byte("7")})
	replayCode(t, counter, counts('1'), counts('2'), input, counts('8')).wantExact(t, "128")
}

func TestEffectsOverrideTheResult(t *testing.T) {
	first := counts('1')
	first.Result, first.Effects = 99, append(first.Effects, set(rax, sysWrite))
	replayCode(t, counter, first, counts('2')).wantExact(t, "12")
}

func TestThreadsKeepTheirOwnRegisters(t *testing.T) {
	code := []byte{0x66, 0x48, 0x0f, 0x7e, 0xc3, 0x0f, 0x05, 0xeb, 0xf7} // movq %xmm0, %rbx; syscall; jmp back
	start := func(id uint32) event {
		const xmm0 = 8 + 160
		vectors := append(words(0b11, 0x37f, 0, 0, 0x1f80), make([]byte, 384)...)
		copy(vectors[xmm0:], words(uint64(id)))
		e := threadStart(id)
		e.Effects = append(e.Effects, effect{Op: recording.SetVectors, Data: vectors})
		return e
	}
	call := func(id uint32) event {
		r := initial.atCall(codeAt + 7)
		r[rbx] = uint64(id)
		return event{Kind: recording.Call, Thread: id, Digest: r.digest(), Result: sysWrite}
	}
	end := event{Kind: recording.ThreadEnd, Thread: 1}
	replayCode(t, code, start(1), start(2), call(1), call(2), call(1), end, start(3), call(3), call(2)).wantExact(t, "")
}

func TestProcessesPrintInOrder(t *testing.T) {
	s := newScript(t)
	s.log(1, s.boot(counter,
		ordered(1, counts('1')),
		event{Kind: recording.Child, Order: 2, Number: 2},
		ordered(5, counts('2')),
		ordered(7, counts('3')))...)
	s.log(2, event{Kind: recording.Forked}, threadStart(thread),
		ordered(3, counts('2')),
		ordered(4, counts('3')),
		s.boot(counter)[0], threadStart(thread), // another program
		ordered(6, counts('1')))
	s.replay(Options{}).wantExact(t, "123213")
}

func TestEndings(t *testing.T) {
	if got := replayCode(t, counter, event{Kind: recording.End, Number: recording.Killed, Result: 9}); got.err != nil || got.Status != 137 {
		t.Errorf("got %d, %v", got.Status, got.err)
	}
	wantError[*IncompleteError](t, replayCode(t, counter, event{Kind: recording.End, Number: recording.Killed}), "not known")
}

func TestReplayGoesOnAfterAGap(t *testing.T) {
	s := newScript(t)
	s.keyframe(3, s.boot(counter, changes(effect{Op: recording.Write, Addr: dataAt, Data: []byte("5")}))...)
	s.log(1, s.boot(counter, counts('1'),
		event{Kind: recording.Gap, Text: "the reason"},
		event{Kind: recording.Child, Number: 2},
		event{Kind: recording.Keyframe, Number: 3}, counts('6'),
		event{Kind: recording.Child},
		changes(effect{Op: recording.Remark, Value: 1, Data: []byte("lost output")}))...)
	s.log(2, event{Kind: recording.Forked, Number: 55}, threadStart(thread), counts('9'))
	s.log(4, s.boot(counter, counts('1'))...) // no event names it
	got := s.replay(Options{})
	wantError[*IncompleteError](t, got, "the reason", "55 was forked during a gap", "not recorded", "lost output")
	if got.stdout != "161" {
		t.Errorf("got %q", got.stdout)
	}
}

func TestAnotherMachineIsRefusedByName(t *testing.T) {
	wantError[error](t, scriptFor(t, recording.Manifest{Architecture: "arm64"}).replay(Options{}), `"arm64"`)
	m := recording.Manifest{Architecture: "amd64", CPUFeatures: []string{"sse3", "avx1024"}}
	wantError[error](t, scriptFor(t, m).replay(Options{}), `lacks "avx1024"`)
}

type failingWriter struct{ err error }

func (w failingWriter) Write([]byte) (int, error) { return 0, w.err }

func TestOutputErrorEndsTheReplay(t *testing.T) {
	full := errors.New("the disk is full")
	if got := replayFolder(t, golden, Options{Stdout: failingWriter{full}}); !errors.Is(got.err, full) {
		t.Errorf("got %v", got.err)
	}
}
