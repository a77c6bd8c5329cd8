//go:build linux && amd64

package world

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/replay/rerun/internal/runtimes"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

// A question is a system call that waits for the world: the kernel's struct seccomp_notif.
type question struct {
	id     uint64
	thread uint32
	_      uint32
	number int32
	_      uint32
	pc     uint64
	args   [6]uint64
}

// An answer says how one ends.
type answer struct {
	result  int64
	errno   unix.Errno
	goesOn  bool   // the kernel is to run it after all
	content []byte // if not nil, its result is a descriptor for a file with this
	flags   uint32 // of that
}

var goOn = answer{goesOn: true}

func ioctl[T any](fd int, request uintptr, argument *T) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(argument)))
	return errno
}

func (w *World) serve(listener int) {
	runtime.LockOSThread()
	// From Linux 6.6, each side then runs on the CPU that the other has just left.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		var q question
		if ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, &q) != 0 {
			continue // the thread has been interrupted, or this one
		}
		w.asked.Store(true)
		send(listener, q.id, w.answer(&q))
		w.asked.Store(false)
	}
}

func send(listener int, id uint64, a answer) {
	if a.content != nil && giveFile(listener, id, a) {
		return
	}
	reply := struct {
		id           uint64
		result       int64
		errno, flags int32
	}{id: id, result: a.result, errno: -int32(a.errno)}
	if a.goesOn || a.content != nil {
		reply.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &reply)
}

func giveFile(listener int, id uint64, a answer) bool {
	fd, err := unix.MemfdCreate("recorded", unix.MFD_CLOEXEC)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	_, err = unix.Pwrite(fd, a.content, 0)
	addition := struct {
		id                          uint64
		flags, source, _, openFlags uint32
	}{id: id, flags: unix.SECCOMP_ADDFD_FLAG_SEND, source: uint32(fd), openFlags: a.flags & unix.O_CLOEXEC}
	return err == nil && ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, &addition) == 0
}

func (w *World) answer(q *question) answer {
	const here = 1<<32 + unix.AT_FDCWD
	w.mu.Lock()
	p, a := w.process(int(q.thread)), q.args
	if q.number == unix.SYS_CONNECT || q.number == unix.SYS_SENDTO || q.number == unix.SYS_LISTEN {
		w.mu.Unlock() // as the upstream may have to move the tapes
	} else {
		defer w.mu.Unlock()
	}
	if p == nil || w.leavesAlone(p, q) {
		return goOn
	}
	switch q.number {
	case unix.SYS_ARCH_PRCTL:
		w.started(p, q)
	case unix.SYS_CLOCK_GETTIME, unix.SYS_GETTIMEOFDAY, unix.SYS_TIME:
		return w.readClock(p, q)
	case unix.SYS_FUTEX:
		w.moveDeadline(p, a[3])
	case unix.SYS_CLOCK_NANOSLEEP:
		w.moveDeadline(p, a[2])
	case unix.SYS_GETRANDOM:
		return w.draw(p, q, p.runtime().Drawer(q.pc))
	case sysDrawBytes:
		return w.draw(p, q, runtimes.NodeEntropy)
	case sysDrawWord:
		return answer{result: w.tapes.word(p.runtime().Kind, runtimes.Words[a[0]%uint64(len(runtimes.Words))])}
	case unix.SYS_OPEN:
		return w.open(p, p.path(here, a[0]), uint32(a[1]))
	case unix.SYS_OPENAT:
		return w.open(p, p.path(a[0], a[1]), uint32(a[2]))
	case unix.SYS_RENAME:
		w.files.renamed(p.path(here, a[0]), p.path(here, a[1]))
	case unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2:
		w.files.renamed(p.path(a[0], a[1]), p.path(a[2], a[3]))
	case unix.SYS_CONNECT:
		return w.sockets.connect(p, int(a[0]), p.peer(a[1], a[2]))
	case unix.SYS_SENDTO:
		w.sockets.expectDatagrams(p.peer(a[4], a[5]))
	case unix.SYS_LISTEN:
		return w.sockets.listen(p, int(a[0]), int(a[1]))
	}
	return goOn
}

// started patches a program. Each sets its thread pointer once it is loaded, and before it reads a clock.
func (w *World) started(p *process, q *question) {
	if int(q.thread) != p.pid {
		return
	}
	*p = process{pid: p.pid}
	p.Process, p.remapped = w.programs.Process(p), true
	if err := w.vdso.install(p); err != nil && unix.Kill(p.pid, 0) == nil && len(p.mappings()) > 0 {
		w.trouble = fmt.Errorf("cannot patch the program's clock: %w", err)
	}
}

func threadOf(p *process, q *question) script.Thread {
	if p.runtime().Kind == runtimes.Go {
		return script.Thread{}
	}
	return script.Thread{ID: q.thread, Main: int(q.thread) == p.pid}
}

func (w *World) readClock(p *process, q *question) answer {
	kind, unit, place := script.WallTape, time.Microsecond, q.args[0]
	if q.number == unix.SYS_CLOCK_GETTIME {
		kind, unit, place = script.ClockTape(int32(q.args[0])), time.Nanosecond, q.args[1]
	}
	if kind == "" {
		return goOn
	} else if q.number == unix.SYS_TIME {
		seconds := w.tapes.read(kind, p.runtime().Kind, "seconds", threadOf(p, q)) / int64(time.Second)
		p.write(place, binary.LittleEndian.AppendUint64(nil, uint64(seconds)))
		return answer{result: seconds}
	}
	var at runtimes.Frame
	if q.args[4] == fromPatch {
		at = runtimes.Frame{SP: q.args[2], BP: q.args[3]}
	}
	if origin, ok := w.origin(p); ok && kind == script.MonotonicTape {
		p.writeTime(place, origin, unit)
	} else if reader, seen := p.runtime().Reader(at, kind == script.MonotonicTape); seen {
		p.writeTime(place, w.tapes.read(kind, p.Kind, reader, threadOf(p, q)), unit)
	} else {
		return goOn
	}
	return answer{}
}

// origin returns the time from which the recorded Node.js counted, until the program has set its own.
func (w *World) origin(p *process) (int64, bool) {
	if p.born || p.runtime().Kind != runtimes.Node {
		return 0, false
	}
	addr, size := p.Birthmark()
	if now := p.Bytes(addr, 8); size != 8 || now == nil || binary.LittleEndian.Uint64(now) != 0 {
		p.born = true
		return 0, false
	} else if len(w.setting.Birthmark) == size {
		return int64(binary.LittleEndian.Uint64(w.setting.Birthmark)), true
	}
	return w.tapes.stretch.Monotonic, true
}

// moveDeadline turns a time on the program's wall clock into one on the kernel's. A wait that is repeated has the
// one that was moved already.
func (w *World) moveDeadline(p *process, addr uint64) {
	b := p.Bytes(addr, 16)
	if b == nil {
		return
	}
	seconds := int64(binary.LittleEndian.Uint64(b))
	deadline := seconds*int64(time.Second) + int64(binary.LittleEndian.Uint64(b[8:]))
	if seconds >= 1<<32 || p.deadlines[addr] == deadline {
		return
	} else if p.deadlines == nil {
		p.deadlines = map[uint64]int64{}
	}
	p.deadlines[addr] = time.Now().UnixNano() + max(deadline-w.tapes.clocks[script.WallTape].now(), 0)
	p.writeTime(addr, p.deadlines[addr], time.Nanosecond)
}

func (w *World) draw(p *process, q *question, source string) answer {
	const mostCaches = 8
	addr, size := q.args[0], int(q.args[1])
	if size <= 0 || size > script.MaxFile && source != runtimes.NodeEntropy {
		return goOn
	}
	b := w.tapes.draw(p.runtime().Kind, source, threadOf(p, q), min(size, 1<<31))
	switch mark, _ := p.Birthmark(); {
	case addr == mark && size == len(w.setting.Birthmark):
		b = w.setting.Birthmark
	case size == runtimes.PythonSeedSize:
		p.ForgetGenerators()
	case size == runtimes.NodeUUIDCache && source == runtimes.NodeEntropy:
		w.caches = append(w.caches[max(len(w.caches)-mostCaches, 0):], b)
	}
	p.write(addr, b)
	return answer{result: int64(size)}
}
