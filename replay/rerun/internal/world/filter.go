//go:build linux && amd64

package world

import (
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// The system calls that the patches make, which no kernel has.
const (
	sysDrawWord = 0x5250 + iota
	sysDrawBytes
)

const (
	archSetFS = 0x1002
	// futexDeadline is the operation that waits until a time on the wall clock, without the flag for a private futex.
	futexDeadline, futexPrivate = 9 | 256, 128
)

// filter returns the program that picks the system calls which the world answers, or refuses.
func filter() ([]bpf.RawInstruction, error) {
	const number, architecture, arguments, x32 = 0, 4, 16, 0x40000000
	var (
		allow  = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
		notify = bpf.RetConstant{Val: unix.SECCOMP_RET_USER_NOTIF}
		absent = bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}
	)
	load := func(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }
	argument := func(i uint32) bpf.Instruction { return load(arguments + 8*i) }
	when := func(value uint32, then ...bpf.Instruction) []bpf.Instruction {
		return append([]bpf.Instruction{bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: value, SkipTrue: uint8(len(then))}}, then...)
	}
	is := func(value uint32) bpf.Instruction { return bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: value, SkipTrue: 1} }
	isNot := func(value uint32) bpf.Instruction { return bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: 1} }

	program := []bpf.Instruction{
		load(architecture), isNot(unix.AUDIT_ARCH_X86_64), absent,
		load(number), bpf.JumpIf{Cond: bpf.JumpBitsNotSet, Val: x32, SkipTrue: 1}, absent,
	}
	for _, call := range []uint32{
		unix.SYS_CLOCK_GETTIME, unix.SYS_GETTIMEOFDAY, unix.SYS_TIME, unix.SYS_GETRANDOM, sysDrawWord, sysDrawBytes, unix.SYS_CONNECT, unix.SYS_LISTEN,
		unix.SYS_OPEN, unix.SYS_OPENAT, unix.SYS_RENAME, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2,
	} {
		program = append(program, when(call, notify)...)
	}
	// The first would get round the filter, as the recorder does not let it either. Keyrings have no namespace.
	for _, call := range []uint32{unix.SYS_IO_URING_SETUP, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY} {
		program = append(program, when(call, absent)...)
	}
	return bpf.Assemble(slices.Concat(program,
		when(unix.SYS_ARCH_PRCTL, argument(0), is(archSetFS), notify, allow),
		when(unix.SYS_SENDTO, argument(5), isNot(0), notify, allow),
		when(unix.SYS_CLOCK_NANOSLEEP, argument(0), isNot(unix.CLOCK_REALTIME), allow, argument(1), is(unix.TIMER_ABSTIME), notify, allow),
		when(unix.SYS_FUTEX, argument(1), bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: ^uint32(futexPrivate)}, isNot(futexDeadline), allow,
			argument(3), isNot(0), notify, allow),
		// Sockets of other families, such as those to a hypervisor, are not bound to a network namespace.
		when(unix.SYS_SOCKET, argument(0), is(unix.AF_UNIX), allow, is(unix.AF_INET), allow, is(unix.AF_INET6), allow, is(unix.AF_NETLINK), allow,
			bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.EAFNOSUPPORT)}),
		[]bpf.Instruction{allow},
	))
}

// A launcher is a thread that has the filter and few capabilities, for programs to inherit.
type launcher struct {
	listener int
	work     chan func()
}

func newLauncher() (*launcher, error) {
	l, ready := &launcher{work: make(chan func())}, make(chan error)
	go func() {
		runtime.LockOSThread() // for good
		ready <- errors.Join(keepToOneCPU(), dropCapabilities(), l.install())
		for do := range l.work {
			do()
		}
	}()
	return l, <-ready
}

// keepToOneCPU shows the program as many as the recorder did.
func keepToOneCPU() error {
	var allowed, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	for cpu, skip := 0, rand.IntN(allowed.Count()); one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			if skip--; skip < 0 {
				one.Set(cpu)
			}
		}
	}
	return unix.SchedSetaffinity(0, &one)
}

// dropCapabilities leaves root those over files and users, and everyone the low ports.
func dropCapabilities() error {
	kept := []uintptr{unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID, unix.CAP_NET_BIND_SERVICE}
	for capability := uintptr(0); ; capability++ {
		var err error
		if !slices.Contains(kept, capability) {
			err = unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		}
		if err == unix.EINVAL {
			break
		} else if err != nil {
			return err
		}
	}
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	// No capability is ambient that is not inheritable.
	sets[0].Inheritable, sets[1].Inheritable = sets[0].Inheritable&(1<<unix.CAP_NET_BIND_SERVICE), 0
	return errors.Join(unix.Capset(&header, &sets[0]), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
}

func (l *launcher) install() error {
	program, err := filter()
	if err != nil {
		return err
	}
	description := unix.SockFprog{Len: uint16(len(program)), Filter: (*unix.SockFilter)(unsafe.Pointer(&program[0]))}
	// With the second flag, from Linux 5.19, no signal comes between a question and its answer.
	for _, flags := range []uintptr{unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER} {
		fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&description)))
		if l.listener, err = int(fd), errno; errno == 0 {
			return nil
		}
	}
	return os.NewSyscallError("seccomp", err)
}

func (l *launcher) launch(path string, args []string, attributes *syscall.ProcAttr) (pid int, err error) {
	done := make(chan struct{})
	l.work <- func() {
		pid, err = syscall.ForkExec(path, args, attributes)
		close(done)
	}
	<-done
	return pid, err
}

// hasQuestion reports whether a system call waits to be received.
func (l *launcher) hasQuestion() bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(l.listener), Events: unix.POLLIN}}, 0)
	return n > 0
}
