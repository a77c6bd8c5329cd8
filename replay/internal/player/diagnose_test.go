//go:build linux && amd64

package player

import (
	"slices"
	"testing"

	"github.com/reprise-faas/reprise/recording"
)

func TestDivergences(t *testing.T) {
	before := func(code ...byte) []byte { return slices.Concat(code, counter) }
	for name, c := range map[string]struct {
		code    []byte
		event   event
		phrases []string
	}{
		"other output": {counter, counts('5'), []string{"1 bytes of output at 0x500000 are not the recorded ones", causeInput}},
		"other call": {
			before(0xb0, 3), counts('1'), // mov $3, %al
			[]string{"expected:     write(1, ", "got:          close(1), from 0x400006 (/guest+0x6)", causeInput},
		},
		"other registers at a call": {
			[]byte{0xff, 0xc3, 0x0f, 0x05}, counts('1'), // inc %ebx; syscall
			[]string{"with other values in the remaining registers"},
		},
		"other registers at an instruction": {
			[]byte{0x0f, 0x0b}, event{Kind: recording.Instruction, Text: "rdtsc", Address: codeAt}, // ud2
			[]string{"rdtsc at 0x400000", "the same kind of event with other values"},
		},
		"call for a fault": {
			counter, event{Kind: recording.Fault, Number: 11, Digest: counts('1').Digest},
			[]string{"raises SIGSEGV", "got:          write(1, "},
		},
		"probe": {
			[]byte{0xe9, 0x0b, 0x10, 0, 0}, counts('1'), // jmp to the probe gate
			[]string{"a loop that ran longer"},
		},
		"illegal instruction": {
			before(0x0f, 0x0b), counts('1'), // ud2
			[]string{"illegal or rewritten instruction at 0x400000 (/guest+0x0)", causeInstruction},
		},
		"unmapped memory": {
			before(0x8a, 0x07), counts('1'), // mov (%rdi), %al
			[]string{"SIGSEGV for address 0x1, at 0x400000", causeMemory},
		},
		"jump out of the code": {
			before(0xff, 0xe6), counts('1'), // jmp *%rsi
			[]string{"SIGSEGV for address 0x500000, at 0x500000\n"},
		},
		"effect on nothing": {
			counter, changes(effect{Op: recording.Write, Addr: heapAt, Data: []byte("abc")}),
			[]string{"3 bytes at 0x10000000 could not be changed as recorded", causeEffect},
		},
		"impossible gate": {
			counter, event{Kind: recording.Start, Layout: recording.Layout{Gate: 1 << 60, Reserved: layout.Reserved, ReservedSize: layout.ReservedSize}},
			[]string{"could not be changed as recorded"},
		},
		"spin": {
			[]byte{0xeb, 0xfe}, counts('1'), // jmp to itself
			[]string{"no event in far more time", "at 0x400000"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := replayCode(t, c.code, c.event, counts('2'))
			wantError[*Divergence](t, got, append(c.phrases, "diverged at event 1:3 (thread 100")...)
			if d := errorOf[*Divergence](t, got); d.Log != 1 || d.Event != 3 || got.stdout != "" {
				t.Errorf("got %+v, after the output %q", d, got.stdout)
			}
		})
	}
}

// The replayer runs far ahead of the guest, and must still blame the first event that went wrong.
func TestFirstDivergenceIsReported(t *testing.T) {
	var events []event
	for i := range 20_000 {
		events = append(events, counts(byte('1'+i)))
	}
	events[1000].Digest++
	events[1005] = event{Kind: recording.Return, Thread: 5}
	got := replayCode(t, counter, events...)
	if d := errorOf[*Divergence](t, got); d.Event != 1003 || len(got.stdout) != 1000 {
		t.Errorf("got event %d, after %d bytes of output", d.Event, len(got.stdout))
	}
}

func TestDivergenceInAChild(t *testing.T) {
	s := newScript(t)
	s.log(1, s.boot(counter, event{Kind: recording.Child, Order: 1, Number: 2})...)
	s.log(2, event{Kind: recording.Forked}, threadStart(thread), counts('1'), counts('1'))
	wantError[*Divergence](t, s.replay(Options{}), "at event 2:4")
}
