//go:build linux && amd64

package diversion

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
)

const (
	// firstFree is far from where a kernel puts things, so a recorded mapping can still be made.
	firstFree  = 0x2000_0000_0000
	lastUsable = 0x7000_0000_0000
)

// A World answers the calls that are not about a guest's own memory and threads.
type World interface {
	// Call may answer at once. Otherwise the thread waits.
	Call(d *Diversion, t *Thread) error
	// AnswerOne chooses among the waiting threads. It reports whether it has answered any.
	AnswerOne(d *Diversion, waiting []*Thread) (bool, error)
	// LetsTimePass reports whether a wait may time out, now that nothing else can happen.
	LetsTimePass() bool
	// Instruction reports whether it has emulated the illegal one at which a thread stands.
	Instruction(d *Diversion, t *Thread) bool
}

// Closed is a World that tells the time, and refuses all else.
type Closed struct{ Now time.Time }

// Call answers at once.
func (w Closed) Call(d *Diversion, t *Thread) error {
	if t.Number() == unix.SYS_CLOCK_GETTIME && d.WriteWords(t.Arg(1), uint64(w.Now.Unix()), uint64(w.Now.Nanosecond())) {
		t.Answer(0)
	} else {
		t.Refuse(unix.EPERM)
	}
	return nil
}

// AnswerOne has no one to answer.
func (Closed) AnswerOne(*Diversion, []*Thread) (bool, error) { return false, nil }

// LetsTimePass is false.
func (Closed) LetsTimePass() bool { return false }

// Instruction emulates none.
func (Closed) Instruction(*Diversion, *Thread) bool { return false }

// isOwn reports whether a diversion answers a call itself.
func isOwn(number uint32, arg func(int) uint64) bool {
	switch number {
	case unix.SYS_MMAP:
		return arg(3)&unix.MAP_ANONYMOUS != 0
	case unix.SYS_CLONE:
		return arg(0)&unix.CLONE_THREAD != 0
	case unix.SYS_MUNMAP, unix.SYS_MPROTECT, unix.SYS_PKEY_MPROTECT, unix.SYS_MADVISE, unix.SYS_MREMAP, unix.SYS_BRK,
		unix.SYS_FUTEX, unix.SYS_CLONE3, unix.SYS_RSEQ, unix.SYS_EXIT, unix.SYS_EXIT_GROUP, unix.SYS_GETTID,
		unix.SYS_SCHED_YIELD, unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_MEMBARRIER,
		unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK, unix.SYS_SET_ROBUST_LIST:
		return true
	}
	return false
}

func (d *Diversion) call(t *Thread) error {
	if t.state = calling; !isOwn(t.Number(), t.Arg) {
		return d.World.Call(d, t)
	}
	change := recording.Effect{Addr: t.Arg(0), Size: t.Arg(1), Value: t.Arg(2)}
	switch t.Number() {
	case unix.SYS_MMAP:
		t.Answer(d.mapAnonymous(t.Arg(0), t.Arg(1), t.Arg(2), t.Arg(3)))
	case unix.SYS_MUNMAP:
		change.Op = recording.Unmap
	case unix.SYS_MPROTECT, unix.SYS_PKEY_MPROTECT:
		change.Op = recording.Protect
	case unix.SYS_MADVISE:
		if t.Answer(0); change.Value == unix.MADV_DONTNEED {
			change.Op = recording.Discard
		}
	case unix.SYS_MREMAP: // allocators then map and copy
		t.Refuse(unix.ENOMEM)
	case unix.SYS_BRK:
		t.Answer(int64(d.moveBreak(t.Arg(0))))
	case unix.SYS_FUTEX:
		d.futex(t)
	case unix.SYS_CLONE:
		return d.startThread(t)
	case unix.SYS_CLONE3, unix.SYS_RSEQ:
		t.Refuse(unix.ENOSYS)
	case unix.SYS_EXIT:
		d.endThread(t)
	case unix.SYS_EXIT_GROUP:
		return ErrExited
	case unix.SYS_GETTID:
		t.Answer(int64(t.ID))
	case unix.SYS_SCHED_YIELD, unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP:
		d.yielding = t
		t.Answer(0)
	default:
		t.Answer(0)
	}
	if change.Op == 0 {
		return nil
	} else if change.Addr%pageSize != 0 || change.Size == 0 {
		t.Refuse(unix.EINVAL)
		return nil
	}
	t.Answer(0)
	return d.Guest.Apply(t.ID, change)
}

func pageUp(addr uint64) uint64 { return (addr + pageSize - 1) &^ (pageSize - 1) }

// moveBreak is brk. No keyframe says where the break is, but an allocator asks for one near it. Pages
// that are given up stay mapped, and are replaced if they are taken again.
func (d *Diversion) moveBreak(addr uint64) uint64 {
	const reach = 1 << 30
	below := d.Guest.Mappings(addr-min(addr, reach), min(addr, reach))
	if len(below) == 0 {
		return d.heapEnd
	}
	start := pageUp(cmp.Or(d.heapEnd, below[len(below)-1].End))
	if start < addr && pageUp(addr)-start <= reach {
		d.mapAnonymous(start, pageUp(addr)-start, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_FIXED)
	} else if start < addr {
		return d.heapEnd
	}
	d.heapEnd = addr
	return addr
}

func (d *Diversion) mapAnonymous(addr, size, protection, flags uint64) int64 {
	if size = pageUp(size); size == 0 || size > firstFree {
		return -int64(unix.ENOMEM)
	}
	isFree := func(addr uint64) bool { return len(d.Guest.Mappings(addr, size)) == 0 }
	if addr &^= pageSize - 1; flags&unix.MAP_FIXED == 0 && (addr < 1<<32 || addr+size > lastUsable || !isFree(addr)) {
		for addr = d.nextFree; !isFree(addr); {
			addr = d.Guest.Mappings(addr, size)[0].End
		}
		d.nextFree = addr + size
	}
	_ = d.Guest.Apply(0, recording.Effect{Op: recording.Map, Addr: addr, Size: size, Value: protection}) // zeros need no source
	d.Memory.Forget()
	return int64(addr)
}
