//go:build linux && amd64

package executor

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/cpu"
)

// A Backing is what a mapping shows.
type Backing uint64

// The backings.
const (
	Anonymous       Backing = 0
	Files           Backing = 1 + filesFD
	SharedPrivately Backing = 1 + sharedFD
	Shared          Backing = SharedPrivately | writesThrough
)

const (
	protections = unix.PROT_READ | unix.PROT_WRITE | unix.PROT_EXEC
	gateSize    = 16

	// A thread may take this much longer to arrive than it did when it was recorded.
	slowdown  = 20
	graceTime = 5 * time.Second
	// commandTime is allowed for each event's own commands.
	commandTime = 100 * time.Microsecond
	// byteTime is allowed for each byte that a command moves.
	byteTime = 10 * time.Nanosecond
	mostTime = 100 * 24 * time.Hour
)

// SetEvent labels the commands that follow.
func (e *Executor) SetEvent(index uint64) { e.event = index }

// sendRange refuses to touch the executor itself.
func (e *Executor) sendRange(c command, data []byte) {
	e.checkRange(c.Address, max(c.Size, uint64(len(data))))
	e.send(c, data)
}

// sendBulk is for a command whose time depends on its size.
func (e *Executor) sendBulk(c command, data []byte) {
	if size := max(c.Size, uint64(len(data))); size >= pageSize {
		e.allow(time.Duration(min(size, uint64(e.sandbox.config.MaxMemory))) * byteTime)
	}
	e.sendRange(c, data)
}

func (e *Executor) allow(cpu time.Duration) {
	if w := e.sandbox.watcher; time.Duration(w.allowed.Load()) < mostTime {
		w.allowed.Add(int64(cpu))
	}
}

func (e *Executor) checkRange(addr, size uint64) {
	if end := addr + size; (end < addr || addr < e.home.end && end > e.home.start) && e.Sync() == nil {
		e.err = &Failure{Event: e.event, Errno: unix.EACCES, Addr: addr, Size: size}
	}
}

// SetGates makes the two addresses to which the guest jumps for a call and for a probe.
func (e *Executor) SetGates(call, probe uint64) {
	pages := func(gate uint64) (addr, size uint64) {
		return gate &^ (pageSize - 1), gate%pageSize + gateSize
	}
	for _, gate := range []uint64{call, probe} {
		addr, size := pages(gate)
		e.Map(addr, size, unix.PROT_READ|unix.PROT_WRITE, Anonymous, 0)
	}
	e.send(command{Operation: opGates, Address: call, Offset: probe}, nil)
	for _, gate := range []uint64{call, probe} {
		addr, size := pages(gate)
		e.Protect(addr, size, unix.PROT_READ|unix.PROT_EXEC)
	}
}

// SelectThread chooses the thread, below MaxThreads, that Run and the register commands apply to.
func (e *Executor) SelectThread(slot int) {
	e.send(command{Operation: opThread, Value: uint64(slot)}, nil)
}

// Run lets the thread run until it leaves the guest's code, which it must do in the given way, with
// the given digest, and in a time that is in proportion to what it took when it was recorded.
func (e *Executor) Run(arrival uint64, digest uint32, took time.Duration) {
	allowed := slowdown * min(took, mostTime/slowdown)
	e.allow(allowed + commandTime)
	e.send(command{Operation: opRun, Value: arrival, Offset: uint64(digest), Size: uint64((allowed + graceTime) / time.Second)}, nil)
}

// LimitSteps makes the next Run end with ArrivalStep, after that many instructions.
func (e *Executor) LimitSteps(count uint32) {
	e.send(command{Operation: opSteps, Value: uint64(count)}, nil)
}

// SetResult sets rax.
func (e *Executor) SetResult(result int64) {
	e.send(command{Operation: opResult, Value: uint64(result)}, nil)
}

// SetRegisters gives each register whose bit is set the next 8 bytes of values.
func (e *Executor) SetRegisters(mask uint64, values []byte) {
	e.send(command{Operation: opRegisters, Value: mask}, values)
}

// SetVectors loads the floating-point and vector registers.
func (e *Executor) SetVectors(area *[cpu.XSaveSize]byte) {
	e.send(command{Operation: opVectors}, area[:])
}

// Write changes writable memory.
func (e *Executor) Write(addr uint64, data []byte) {
	for piece := range slices.Chunk(data, maxData) {
		e.sendBulk(command{Operation: opWrite, Address: addr}, piece)
		addr += uint64(len(piece))
	}
}

// Copy fills writable memory from Files or Shared.
func (e *Executor) Copy(addr, size uint64, from Backing, offset uint64) {
	fd := uint64(from&^writesThrough - 1)
	e.sendBulk(command{Operation: opCopy, Address: addr, Size: size, Offset: offset, Value: fd}, nil)
}

// Keep writes readable memory to Shared.
func (e *Executor) Keep(addr, size, offset uint64) {
	e.sendBulk(command{Operation: opKeep, Address: addr, Size: size, Offset: offset}, nil)
}

// Map replaces what is mapped in a range.
func (e *Executor) Map(addr, size, protection uint64, b Backing, offset uint64) {
	value := uint64(b)<<32 | protection&protections
	e.sendRange(command{Operation: opMap, Address: addr, Size: size, Offset: offset, Value: value}, nil)
}

// Unmap empties a range.
func (e *Executor) Unmap(addr, size uint64) {
	e.sendRange(command{Operation: opUnmap, Address: addr, Size: size}, nil)
}

// Protect sets a range's protection, up to its first hole.
func (e *Executor) Protect(addr, size, protection uint64) {
	e.sendRange(command{Operation: opProtect, Address: addr, Size: size, Value: protection & protections}, nil)
}

// Remap moves or resizes a mapping.
func (e *Executor) Remap(addr, size, newAddr, newSize uint64) {
	e.checkRange(newAddr, newSize)
	e.sendRange(command{Operation: opRemap, Address: addr, Size: size, Offset: newAddr, Value: newSize}, nil)
}

// Discard reverts a range's private pages to their backing.
func (e *Executor) Discard(addr, size uint64) {
	e.sendRange(command{Operation: opDiscard, Address: addr, Size: size}, nil)
}

// Check compares the CRC-32C of a range.
func (e *Executor) Check(addr, size, digest uint64) {
	e.sendBulk(command{Operation: opCheck, Address: addr, Size: size, Value: digest}, nil)
}

// Print copies a range to a stream.
func (e *Executor) Print(stream, addr, size uint64) {
	e.sendBulk(command{Operation: opPrint, Address: addr, Size: size, Value: stream}, nil)
}

// Echo writes data to a stream, in order with what Print does.
func (e *Executor) Echo(stream uint64, data []byte) {
	for piece := range slices.Chunk(data, maxData) {
		e.send(command{Operation: opEcho, Value: stream}, piece)
	}
}
