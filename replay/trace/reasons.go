//go:build linux && amd64

package trace

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/calls"
)

// whyBlocked tells a wait for a lock from one for another thread's result, which is made of the same parts.
func (s *story) whyBlocked(node int32) Kind {
	isCondition := false
	for f := range s.callers(node) {
		switch {
		case f.Language == calls.Python:
			// The interpreter has a condition only for its own lock.
			if !isCondition && (strings.HasSuffix(f.File, "/threading.py") || strings.HasSuffix(f.File, "/concurrent/futures/thread.py")) {
				return SystemCall
			}
			return Lock
		case strings.HasPrefix(f.Name, "pthread_cond_"), strings.Contains(f.Name, "join"), strings.Contains(f.Name, "barrier_wait"):
			isCondition = true
		}
	}
	if isCondition {
		return SystemCall
	}
	return Lock
}

// whyParked says what a goroutine waits for.
func (s *story) whyParked(node int32) (kind Kind, what string) {
	if s.At(node).Name != "runtime.gopark" {
		return RunQueue, ""
	}
	for f := range s.callers(node) {
		switch name := f.Name; {
		case name == "runtime.netpollblock":
			return SystemCall, "a wait for a socket or a pipe"
		case name == "time.Sleep":
			return SystemCall, "a sleep"
		case strings.Contains(name, "sync.(*Mutex)"), strings.Contains(name, "sync.(*RWMutex)"), strings.Contains(name, "(*fdMutex)"):
			return Lock, ""
		}
	}
	return SystemCall, "a wait for a channel, a timer or a goroutine"
}

// descriptors has what is known of those that a process has open.
type descriptors map[uint64]string

// pending is where a path is kept until its call returns.
func pending(call *openCall) uint64 { return 1<<32 | uint64(call.node) }

func (d descriptors) noteEntry(call *openCall, e *recording.Event) {
	for _, f := range e.Effects {
		if f.Op == recording.Saw && (call.number == unix.SYS_OPEN || call.number == unix.SYS_OPENAT) {
			path, _, _ := bytes.Cut(f.Data, []byte{0})
			d[pending(call)] = string(path)
		}
	}
}

func (d descriptors) noteResult(call *openCall, e *recording.Event) {
	switch call.number {
	case unix.SYS_OPEN, unix.SYS_OPENAT:
		if d.noteEntry(call, e); e.Result >= 0 {
			d[uint64(e.Result)] = d[pending(call)]
		}
	case unix.SYS_CLOSE:
		delete(d, call.args[0])
	}
}

var callsOnDescriptors = []uint32{
	unix.SYS_READ, unix.SYS_WRITE, unix.SYS_READV, unix.SYS_WRITEV, unix.SYS_PREAD64, unix.SYS_PWRITE64, unix.SYS_RECVFROM, unix.SYS_SENDTO,
	unix.SYS_RECVMSG, unix.SYS_SENDMSG, unix.SYS_CONNECT, unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_FLOCK, unix.SYS_FCNTL, unix.SYS_SENDFILE,
}

func (d descriptors) describe(call *openCall) string {
	name := syscalls.Name(call.number)
	if !slices.Contains(callsOnDescriptors, call.number) {
		return name
	} else if known := d[call.args[0]]; known != "" {
		return name + "(" + known + ")"
	}
	return fmt.Sprintf("%s(%d)", name, int32(call.args[0]))
}
