//go:build linux && amd64

package transcribe

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/x86"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
	"github.com/reprise-faas/reprise/replay/rerun/internal/runtimes"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

const (
	opBreak, opReturn = 0xcc, 0xc3
	rax, rsi, rdi     = 0, 6, 7
	// maxDraws bounds how often one thread is stopped between two events.
	maxDraws = 1 << 22
)

// traps are breakpoints in a runtime's sources of chance, which stop the replay without changing what it computes.
type traps struct {
	sources []runtimes.Source
	all     map[uint64]*trap // nil until the sources have been decoded
	armed   bool
	landing uint64 // a ret that is no trap, by which one that is can be passed
	buffer  executor.Range
}

type trap struct {
	runtimes.Source
	original byte
}

func (l *listener) patch(addr uint64, code byte) {
	page, protection := addr&^(recording.PageSize-1), l.guest.MappingAt(addr).Protection
	l.guest.Protect(page, recording.PageSize, unix.PROT_READ|unix.PROT_WRITE)
	l.guest.Write(addr, []byte{code})
	l.guest.Protect(page, recording.PageSize, protection)
}

func (l *listener) arm(armed bool) {
	t := &l.traps
	if armed && t.all == nil {
		l.decodeSources()
	}
	if armed == t.armed {
		return
	}
	t.armed = armed && len(t.all) > 0
	for addr, trap := range t.all {
		if armed {
			l.patch(addr, opBreak)
		} else {
			l.patch(addr, trap.original)
		}
	}
}

// decodeSources puts a trap on each return, and on the entry of a source that is given a buffer.
func (l *listener) decodeSources() {
	const longest = 1 << 16
	t := &l.traps
	if t.sources == nil {
		t.sources = l.process.Sources()
	}
	if len(t.sources) == 0 || !l.guest.MappingAt(t.sources[0].Start).Allows(unix.PROT_EXEC) {
		return // it is still being loaded
	}
	t.all = map[uint64]*trap{}
	for _, s := range t.sources {
		code := l.guest.Bytes(s.Start, int(min(s.End-s.Start, longest)))
		if s.Gives == runtimes.Bytes && len(code) > 0 {
			t.all[s.Start] = &trap{s, code[0]}
		}
		for at := 0; at < len(code); {
			inst, err := x86.Decode(code[at:])
			if err != nil {
				break
			} else if code[at] == opReturn {
				t.all[s.Start+uint64(at)] = &trap{s, opReturn}
			}
			at += int(inst.Len)
		}
	}
	after := slices.Max(slices.AppendSeq([]uint64{0}, maps.Keys(t.all))) + 1
	if i := bytes.IndexByte(l.guest.Bytes(after, recording.PageSize), opReturn); i >= 0 {
		t.landing = after + uint64(i)
	} else {
		clear(t.all)
	}
}

// disturbs reports whether an event's effects change the code of the sources.
func (t *traps) disturbs(e *recording.Event) bool {
	return slices.ContainsFunc(e.Effects, func(f recording.Effect) bool {
		return slices.ContainsFunc(t.sources, func(s runtimes.Source) bool {
			return f.Op <= recording.Discard && f.Addr < s.End && s.Start < f.Addr+max(f.Size, uint64(len(f.Data)))
		})
	})
}

// play replays the current event, and notes what is drawn on the way to it.
func (l *listener) play() error {
	const slowdown, grace = 20, 5 * time.Second
	e, g, t := l.event, l.guest, &l.traps
	if g == nil {
		return l.walk.Play()
	}
	clearWay := func() {
		if t.disturbs(e) {
			l.arm(false)
			t.all = nil
		}
	}
	if e.Kind.Arrives() {
		l.arm(len(l.windows) > 0 && e.Kind != recording.Step) // whose instructions are counted
	}
	if !t.armed || !e.Kind.Arrives() {
		clearWay()
		return l.walk.Play()
	}
	if err := g.Select(e.Thread); err != nil {
		return err
	}
	for draws := 0; ; draws++ {
		stop, err := g.Enter(grace + slowdown*max(e.Time-l.time, 0))
		if err != nil {
			return g.Explain(err)
		}
		registers := &stop.Registers
		trap := t.all[registers[recording.RIP]-1]
		if trap == nil || stop.Arrival != uint64(unix.SIGTRAP) {
			clearWay()
			return g.Conclude(0, stop.Arrival, registers)
		}
		l.spring(trap, registers)
		if g.SetAllRegisters(registers); draws == maxDraws {
			l.arm(false)
		}
	}
}

func (l *listener) spring(trap *trap, registers *executor.Registers) {
	t, at := &l.traps, registers[recording.RIP]-1
	if at == trap.Start {
		t.buffer, registers[recording.RIP] = executor.Range{Addr: registers[rdi], Size: min(registers[rsi], script.MaxFile)}, at
		l.patch(at, trap.original)
		return
	}
	switch registers[recording.RIP] = t.landing; trap.Gives {
	case runtimes.Word:
		l.note(script.ChanceTape, trap.Name, script.Entry{Value: int64(registers[rax])})
	case runtimes.Bytes:
		if l.patch(trap.Start, opBreak); t.buffer.Size > 0 {
			l.note(script.ChanceTape, script.Sized(trap.Name, t.buffer.Size), script.Entry{Data: l.guest.Bytes(t.buffer.Addr, int(t.buffer.Size))})
		}
		t.buffer.Size = 0
	case runtimes.Seed:
		l.each(l.sampleNew)
		// It is seeded once, and refilled very often.
		l.patch(at, opReturn)
		delete(t.all, at)
	}
}
