//go:build linux && amd64

package executor

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// Registers are a thread's, numbered as in a recording.
type Registers [registers]uint64

// A Stop is how a thread has left the code that it ran. The guest controls it.
type Stop struct {
	Arrival   uint64
	Fault     uint64 // the address that a faulting instruction touched
	Registers Registers
}

// SetAllRegisters replaces the selected thread's.
func (e *Executor) SetAllRegisters(r *Registers) { e.SetRegisters(1<<registers-1, bytesOf(r)) }

// FetchRegisters returns the selected thread's.
func (e *Executor) FetchRegisters() (r Registers, err error) {
	values, _, err := e.FetchThread()
	copy(bytesOf(&r), values)
	return r, err
}

// Enter lets the selected thread run until it leaves the guest's code in any way. It arrives with
// ArrivalTimeout once it has used the limit, which is rounded up to seconds.
func (e *Executor) Enter(limit time.Duration) (Stop, error) {
	// The timer ticks once a second, and its first tick may come at once.
	seconds := (limit+time.Second-1)/time.Second + 1
	began, allowed := time.Now(), &e.sandbox.watcher.allowed
	allowed.Add(int64(seconds * time.Second))
	defer func() { allowed.Add(int64(time.Since(began) - seconds*time.Second)) }()

	var s stop
	err := e.receive(bytesOf(&s), func() { e.send(command{Operation: opEnter, Size: uint64(seconds)}, nil) })
	return Stop{s.Arrival, s.Fault, s.Registers}, err
}

// CacheSize is what a translator gets of the reserved range, which is all that the executor leaves.
const CacheSize = 72 << 20

const cacheOffset = 52 << 20

// MapCache shows a part of Shared in the reserved range, where it can be written and executed, apart
// from one page. It returns the address.
func (e *Executor) MapCache(offset, guardPage uint64) (uint64, error) {
	addr := e.home.start + cacheOffset
	if addr+CacheSize > e.home.end {
		return 0, errors.New("the recording reserves too few addresses for a translator")
	}
	e.send(command{Operation: opMap, Address: addr, Size: CacheSize, Offset: offset, Value: uint64(Shared)<<32 | protections}, nil)
	e.send(command{Operation: opProtect, Address: addr + guardPage, Size: pageSize, Value: unix.PROT_NONE}, nil)
	return addr, e.Sync()
}
