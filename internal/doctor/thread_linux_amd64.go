package doctor

import (
	"errors"
	"fmt"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// onDisposableThread runs f on a thread that ends with it, taking along
// whatever f did to the thread.
func onDisposableThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The runtime never ends the main thread. Holding on to it makes
			// the next goroutine start on another.
			defer runtime.UnlockOSThread()
			result <- onDisposableThread(f)
			return
		}
		result <- f()
	}()
	return <-result
}

// allowCalls is a selector for Syscall User Dispatch that lets every call
// through. The kernel keeps its address, so it must not be on a stack.
var allowCalls byte // SYSCALL_DISPATCH_FILTER_ALLOW is 0

func probeDispatch() Check {
	err := onDisposableThread(func() error {
		selector := uintptr(unsafe.Pointer(&allowCalls))
		return unix.Prctl(unix.PR_SET_SYSCALL_USER_DISPATCH, unix.PR_SYS_DISPATCH_ON, 0, 0, selector)
	})
	if err != nil {
		dispatch := facility{calls: "prctl(PR_SET_SYSCALL_USER_DISPATCH)", since: version{5, 11}}
		return dispatch.failed(fmt.Errorf("%s: %w", dispatch.calls, err))
	}
	return works("turned on for a thread")
}

func probeSeccomp() Check {
	// The runtime never calls getppid, and no kernel fails it.
	const marker = unix.EDOM
	err := onDisposableThread(func() error {
		if err := installFilter(failCall(unix.SYS_GETPPID, marker), 0); err != nil {
			return err
		}
		if _, _, errno := unix.RawSyscall(unix.SYS_GETPPID, 0, 0, 0); errno != marker {
			return fmt.Errorf("a filter was accepted but not applied: %w", unix.ENOSYS)
		}
		return nil
	})
	if err != nil {
		return facility{"seccomp and prctl(PR_SET_NO_NEW_PRIVS)", version{3, 17}, "CONFIG_SECCOMP_FILTER"}.failed(err)
	}
	return works("a filter stopped a call")
}

// failCall returns a seccomp filter under which one call fails with errno.
func failCall(number uint32, errno unix.Errno) []unix.SockFilter {
	return []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: 0}, // seccomp_data.nr
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: number, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
}

// installFilter puts the calling thread under a seccomp filter for good.
func installFilter(filter []unix.SockFilter, flags uintptr) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("prctl(PR_SET_NO_NEW_PRIVS): %w", err)
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return fmt.Errorf("seccomp: %w", errno)
	}
	return nil
}

func probeTimers() Check {
	if err := onDisposableThread(armCPUTimer); err != nil {
		return facility{"timer_create, timer_settime and timer_delete", version{2, 6}, "CONFIG_POSIX_TIMERS"}.failed(err)
	}
	return works("armed one for a thread")
}

// sigevent is the kernel's struct of that name, as SIGEV_THREAD_ID uses it.
type sigevent struct {
	_                      uint64
	signal, notify, thread int32
	_                      [44]byte
}

// armCPUTimer aims a timer at the calling thread and deletes it long before it
// is due.
func armCPUTimer() (err error) {
	const sigevThreadID = 4
	event := sigevent{signal: int32(unix.SIGURG), notify: sigevThreadID, thread: int32(unix.Gettid())}
	var timer int32
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_THREAD_CPUTIME_ID,
		uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&timer)))
	if errno != 0 {
		return fmt.Errorf("timer_create: %w", errno)
	}
	defer func() {
		if _, _, errno := unix.Syscall(unix.SYS_TIMER_DELETE, uintptr(timer), 0, 0); errno != 0 {
			err = errors.Join(err, fmt.Errorf("timer_delete: %w", errno))
		}
	}()

	due := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(time.Hour))}
	_, _, errno = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(timer), 0, uintptr(unsafe.Pointer(&due)), 0, 0, 0)
	if errno != 0 {
		return fmt.Errorf("timer_settime: %w", errno)
	}
	return nil
}
