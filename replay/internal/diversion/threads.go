//go:build linux && amd64

package diversion

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
)

// firstThread is above any id that a kernel gives.
const firstThread = 1 << 23

// A Thread is one of a diversion's.
type Thread struct {
	ID        uint32
	Registers executor.Registers

	state    state
	futex    uint64 // that it waits on
	timed    bool
	clearID  uint64 // the futex that tells of its end
	returned bool
	// interrupted has what undoes each call of a signal handler that is under way.
	interrupted []func(*Diversion)
}

type state uint8

const (
	running state = iota
	calling       // it waits for the World
	parked        // on a futex
	ended
)

// Number returns that of the system call at which it stands.
func (t *Thread) Number() uint32 { return uint32(t.Registers[RAX]) }

// Arg returns one of that call's, from 0.
func (t *Thread) Arg(i int) uint64 { return t.Registers[[...]int{RDI, RSI, RDX, r10, r8, r9}[i]] }

// Answer ends that call.
func (t *Thread) Answer(result int64) { t.Registers[RAX], t.state = uint64(result), running }

// Refuse ends it with an error.
func (t *Thread) Refuse(e unix.Errno) { t.Answer(-int64(e)) }

// Resubmit is for a thread that was in a call when it was adopted. One that waited on a futex may have
// been woken already, so it wakes, and looks for itself.
func (t *Thread) Resubmit() {
	if t.state = calling; t.Number() == unix.SYS_FUTEX {
		t.Answer(0)
	}
}

// schedule returns the thread that runs next, or nil if the World has to be asked again. The first thread
// comes last, since it may compute for long while a compiler's has work. The World is asked only when no
// thread can run, and a wait times out only when the World has nothing.
func (d *Diversion) schedule() (*Thread, error) {
	yielding := d.yielding
	d.yielding = nil
	var waiting []*Thread
	// From a thread that yields, the turn goes round, so that two such do not keep it between them.
	from := max(slices.Index(d.threads, yielding), 0)
	for i := range d.threads {
		t := d.threads[(from-1-i+len(d.threads))%len(d.threads)]
		if t.state == running && t != yielding {
			return t, nil
		} else if t.state == calling {
			waiting = append(waiting, t)
		}
	}
	if yielding != nil {
		return yielding, nil
	}
	if answered, err := d.World.AnswerOne(d, waiting); answered || err != nil {
		return nil, err
	}
	for _, t := range d.threads {
		if t.state == parked && t.timed && d.World.LetsTimePass() {
			t.Refuse(unix.ETIMEDOUT)
			return t, nil
		}
	}
	return nil, ErrIdle
}

func (d *Diversion) futex(t *Thread) {
	const wait, wake, requeue, compareRequeue, waitBitset, wakeBitset, operations = 0, 1, 3, 4, 9, 10, 0x7f
	switch addr := t.Arg(0); t.Arg(1) & operations {
	case wait, waitBitset:
		if d.Memory.Uint32(addr) != uint32(t.Arg(2)) {
			t.Refuse(unix.EAGAIN)
		} else {
			t.state, t.futex, t.timed = parked, addr, t.Arg(3) != 0
		}
	case wake, wakeBitset:
		t.Answer(d.wake(addr, int(int32(t.Arg(2)))))
	case requeue, compareRequeue: // a waiter must put up with waking too soon
		t.Answer(d.wake(addr, len(d.threads)))
	default:
		t.Refuse(unix.ENOSYS)
	}
}

func (d *Diversion) wake(addr uint64, most int) (woken int64) {
	for _, t := range d.threads {
		if t.state == parked && t.futex == addr && int(woken) < most {
			t.Answer(0)
			woken++
		}
	}
	return woken
}

func (d *Diversion) startThread(parent *Thread) error {
	flags, stack, parentID, childID, tls := parent.Arg(0), parent.Arg(1), parent.Arg(2), parent.Arg(3), parent.Arg(4)
	t := &Thread{ID: d.nextThread, Registers: parent.Registers}
	t.Registers[RAX], t.Registers[RSP], t.Registers[recording.FSBase] = 0, stack, tls
	if flags&unix.CLONE_PARENT_SETTID != 0 {
		d.Write(parentID, []byte{byte(t.ID), byte(t.ID >> 8), byte(t.ID >> 16), byte(t.ID >> 24)})
	}
	if flags&unix.CLONE_CHILD_CLEARTID != 0 {
		t.clearID = childID
	}
	d.threads, d.nextThread = append(d.threads, t), d.nextThread+1
	parent.Answer(int64(t.ID))
	return d.CopyVectors(parent.ID, t.ID)
}

// CopyVectors gives a thread, which need not exist yet, the floating-point state of another.
func (d *Diversion) CopyVectors(from, to uint32) error {
	if err := d.Guest.Select(from); err != nil {
		return err
	}
	_, vectors, err := d.Guest.FetchThread()
	if err == nil {
		err = d.Guest.StartThread(to)
	}
	if err == nil {
		err = d.Guest.Select(to)
		d.Guest.SetVectors(vectors)
	}
	return err
}

func (d *Diversion) endThread(t *Thread) {
	if t.state = ended; t.clearID != 0 {
		d.Write(t.clearID, make([]byte, 4))
		d.wake(t.clearID, 1)
	}
}

// IsRunning reports whether it waits for nothing.
func (t *Thread) IsRunning() bool { return t.state == running }

// interrupt has a thread call a signal's handler, which gets only the number.
func (d *Diversion) interrupt(t *Thread, s signal) error {
	d.current = t
	resume, err := d.BeginCall(s.handler, s.number)
	if err == nil {
		t.interrupted = append(slices.Clip(t.interrupted), resume)
	}
	return err
}
