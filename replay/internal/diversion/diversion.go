//go:build linux && amd64

package diversion

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
	"github.com/reprise-faas/reprise/replay/internal/player"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

// The registers that are used by name.
const (
	RAX, RCX, RDX, RSP, RBP, RSI, RDI = 0, 1, 2, 4, 5, 6, 7
	r8, r9, r10                       = 8, 9, 10
)

const (
	pageSize = recording.PageSize
	redZone  = 128
	// returnAddress is never mapped, so a function that was called ends with a fault there.
	returnAddress = 0x123
	opBreakpoint  = 0xcc
)

var (
	// ErrIdle means that every thread waits for something that will not come.
	ErrIdle = errors.New("it waits for something that will not come")
	// ErrExited means that the process has ended.
	ErrExited = errors.New("it has ended the process")
	// ErrTooLong means that the time for a run has passed.
	ErrTooLong = errors.New("it takes too long")
)

// A Diversion is a guest that has left its recording.
type Diversion struct {
	Guest  *player.Guest
	Memory *timeline.Memory
	World  World
	// Interrupted is asked now and then whether to give up.
	Interrupted func() bool

	threads    []*Thread
	current    *Thread
	yielding   *Thread // which lets any other go first, once
	traps      map[uint64]trap
	nextFree   uint64 // where to look for addresses
	heapEnd    uint64 // 0 until the guest has moved it
	nextThread uint32
	paused     bool
}

// A trap is a breakpoint that is passed once.
type trap struct {
	original byte
	reached  func(*Diversion, *Thread) error
}

// New makes a diversion of a cursor, with only one of its threads.
func New(c *timeline.Cursor, thread uint32, w World) (*Diversion, error) {
	guest, err := c.Guest().Copy()
	if err != nil {
		return nil, err
	}
	d := Of(guest, w)
	if d.current, err = d.Adopt(thread); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Of takes over a guest. None of its threads runs until it is adopted.
func Of(g *player.Guest, w World) *Diversion {
	return &Diversion{
		Guest: g, Memory: timeline.NewMemory(g), World: w, Interrupted: func() bool { return false },
		traps: map[uint64]trap{}, nextFree: firstFree, nextThread: firstThread,
	}
}

// Adopt lets one of the guest's threads run.
func (d *Diversion) Adopt(id uint32) (*Thread, error) {
	if err := d.Guest.Select(id); err != nil {
		return nil, err
	}
	registers, err := d.Guest.FetchRegisters()
	t := &Thread{ID: id, Registers: registers}
	if d.threads = append(d.threads, t); d.current == nil {
		d.current = t
	}
	return t, err
}

// Copy returns a diversion in the same state, with another World.
func (d *Diversion) Copy(w World) (*Diversion, error) {
	guest, err := d.Guest.Copy()
	if err != nil {
		return nil, err
	}
	c := Of(guest, w)
	c.Interrupted, c.nextFree, c.heapEnd, c.nextThread = d.Interrupted, d.nextFree, d.heapEnd, d.nextThread
	maps.Copy(c.traps, d.traps)
	for _, t := range d.threads {
		if c.threads = append(c.threads, new(*t)); t == d.current {
			c.current = c.threads[len(c.threads)-1]
		}
	}
	return c, nil
}

// Close ends the guest.
func (d *Diversion) Close() { d.Guest.Close() }

// Current returns the thread that ran last.
func (d *Diversion) Current() *Thread { return d.current }

// Write changes memory. It reports whether that is writable.
func (d *Diversion) Write(addr uint64, data []byte) bool {
	if !d.allows(addr, uint64(len(data)), unix.PROT_WRITE) {
		return false
	}
	d.Guest.Write(addr, data)
	d.Memory.Forget()
	return true
}

// WriteWords is Write for 64-bit values.
func (d *Diversion) WriteWords(addr uint64, words ...uint64) bool {
	data, _ := binary.Append(nil, binary.LittleEndian, words)
	return d.Write(addr, data)
}

func (d *Diversion) allows(addr, size, protection uint64) bool {
	next := addr
	for _, m := range d.Guest.Mappings(addr, size) {
		if m.Start <= next && m.Allows(protection) {
			next = m.End
		}
	}
	return next-addr >= size
}

// Patch changes code.
func (d *Diversion) Patch(addr uint64, code []byte) {
	if m := d.Guest.MappingAt(addr); addr+uint64(len(code)) <= m.End {
		page := addr &^ (pageSize - 1)
		size := addr + uint64(len(code)) - page
		d.Guest.Protect(page, size, unix.PROT_READ|unix.PROT_WRITE)
		d.Guest.Write(addr, code)
		d.Guest.Protect(page, size, m.Protection)
		d.Memory.Forget()
	}
}

// ReturnZero makes a function do nothing else.
func (d *Diversion) ReturnZero(function uint64) { d.Patch(function, []byte{0x31, 0xc0, 0xc3}) }

// Trap has a function called when a thread first gets to an address.
func (d *Diversion) Trap(addr uint64, reached func(*Diversion, *Thread) error) {
	d.traps[addr] = trap{d.Memory.Uint8(addr), reached}
	d.Patch(addr, []byte{opBreakpoint})
}

// Place returns the address of a new copy of some data, which a zero byte follows.
func (d *Diversion) Place(data []byte) uint64 {
	addr := uint64(d.mapAnonymous(0, uint64(len(data))+1, unix.PROT_READ|unix.PROT_WRITE, 0))
	d.Write(addr, data)
	return addr
}

// Pause makes Run return, once the World has dealt with the present call.
func (d *Diversion) Pause() { d.paused = true }

// Call has the current thread call a function, and then stand where it stood.
func (d *Diversion) Call(limit time.Duration, function uint64, args ...uint64) (uint64, error) {
	t := d.current
	resume, err := d.BeginCall(function, args...)
	for err == nil && !t.returned {
		err = d.Run(limit)
	}
	if err != nil {
		return 0, err
	}
	result := t.Registers[RAX]
	resume(d)
	d.paused = false // for the Run whose trap has made the call, if one has
	return result, nil
}

// BeginCall is Call for a function during which the World pauses. When Returned says so, resume puts
// the thread back, in this diversion or in a copy.
func (d *Diversion) BeginCall(function uint64, args ...uint64) (resume func(*Diversion), err error) {
	t := d.current
	if function == 0 {
		return nil, errors.New("the runtime lacks a function that is needed")
	} else if err := d.Guest.Select(t.ID); err != nil {
		return nil, err
	}
	_, vectors, err := d.Guest.FetchThread()
	if err != nil {
		return nil, err
	}
	before := *t
	for i, arg := range args {
		t.Registers[[...]int{RDI, RSI, RDX, RCX, r8, r9}[i]] = arg
	}
	const directionFlag = 1 << 10
	t.Registers[RSP] = (t.Registers[RSP]-redZone)&^15 - 8
	t.Registers[recording.RIP], t.state = function, running
	t.Registers[recording.RFLAGS] &^= directionFlag
	if !d.WriteWords(t.Registers[RSP], returnAddress) {
		return nil, errors.New("the thread's stack is full")
	}
	return func(d *Diversion) {
		d.current = d.threads[slices.IndexFunc(d.threads, func(t *Thread) bool { return t.ID == before.ID })]
		*d.current = before
		_ = d.Guest.Select(before.ID) // as it was a moment ago
		d.Guest.SetVectors(vectors)
	}, nil
}

// Returned reports whether the function that was called is done.
func (d *Diversion) Returned() bool { return d.current.returned }

// Run lets the threads run until the World pauses, or a function that was called returns.
func (d *Diversion) Run(limit time.Duration) error {
	deadline := time.Now().Add(limit)
	if err := d.Guest.Ready(); err != nil {
		return err
	}
	for d.paused = false; !d.paused; {
		left := time.Until(deadline)
		if d.Interrupted() {
			return timeline.ErrInterrupted
		} else if left < 0 {
			return ErrTooLong
		}
		t, err := d.schedule()
		if err == nil && t != nil {
			err = d.enter(t, min(left, time.Second))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *Diversion) enter(t *Thread, limit time.Duration) error {
	if err := d.Guest.Select(t.ID); err != nil {
		return err
	}
	d.Guest.SetAllRegisters(&t.Registers)
	stop, err := d.Guest.Enter(limit)
	if d.Memory.Forget(); err != nil {
		return d.Guest.Explain(err)
	}
	d.current, t.Registers = t, stop.Registers
	pc := t.Registers[recording.RIP]
	switch trap, isTrap := d.traps[pc-1]; {
	case stop.Arrival == executor.ArrivalCall:
		return d.call(t)
	case stop.Arrival == executor.ArrivalTimeout:
		return nil
	case stop.Arrival == executor.ArrivalProbe:
		return d.passProbe(t)
	case stop.Arrival == uint64(unix.SIGSEGV) && pc == returnAddress && len(t.interrupted) > 0:
		t.interrupted[len(t.interrupted)-1](d)
		return nil
	case stop.Arrival == uint64(unix.SIGSEGV) && pc == returnAddress:
		t.returned, d.paused = true, true
		return nil
	case stop.Arrival == uint64(unix.SIGTRAP) && isTrap:
		delete(d.traps, pc-1)
		d.Patch(pc-1, []byte{trap.original})
		t.Registers[recording.RIP]--
		return trap.reached(d, t)
	case stop.Arrival == uint64(unix.SIGILL) && d.World.Instruction(d, t):
		return nil
	}
	return fmt.Errorf("it ends with %s at %#x", syscalls.SignalName(int(stop.Arrival)), pc)
}

// passProbe gives a probe a count that lasts, and goes back to the start of its code. That stores rcx
// and loads the count, which is how it is found among the code that leads to the gate.
func (d *Diversion) passProbe(t *Thread) error {
	const storeRCX, length, reach = "\x48\x89\x0d", 7, 1 << 16
	data := t.Registers[RCX]
	for _, m := range d.Guest.Mappings(data-reach, reach) {
		code := d.Memory.Bytes(m.Start, int(min(m.End-m.Start, reach)))
		for at := 0; m.Allows(unix.PROT_EXEC) && at+length <= len(code); at++ {
			start := m.Start + uint64(at)
			if bytes.HasPrefix(code[at:], []byte(storeRCX)) && start+length+uint64(int32(binary.LittleEndian.Uint32(code[at+3:]))) == data {
				t.Registers[RCX], t.Registers[recording.RIP] = d.Memory.Uint64(data), start
				d.WriteWords(data+8, 1<<62)
				return nil
			}
		}
	}
	return errors.New("it has run into a counting probe of an unknown form")
}
