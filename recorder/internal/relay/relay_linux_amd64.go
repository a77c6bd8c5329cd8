// Package relay passes the signals that this process gets on to its child.
//
// A terminal sends its signals to the whole job, so the child has them already and must not get them
// twice. Only siginfo tells those from a kill, and os/signal does not show it. So the handler is a
// few instructions of our own, which copy the start of siginfo into a pipe.
package relay

import (
	"encoding/binary"
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// handler and restorer follow the C calling convention, and are called only by the kernel.
func handler()  //nolint:unused // The assembly takes its address.
func restorer() //nolint:unused // Likewise.

func addresses() (handler, restorer uintptr)

// pipeFD is where handler writes.
var pipeFD int64 //nolint:unused // The assembly reads it.

// info is the part of siginfo that handler writes.
type info struct{ Signal, Errno, Code, _, Sender, _ int32 }

const (
	sentByKernel  = 0x80
	firstRealTime = 35 // the C libraries keep the three before it
	lastRealTime  = 64
)

// relayed leaves out faults, job control, and the signals that the Go runtime needs.
func relayed() []unix.Signal {
	signals := []unix.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM,
		unix.SIGTERM, unix.SIGVTALRM, unix.SIGWINCH, unix.SIGIO, unix.SIGPWR,
	}
	for s := firstRealTime; s <= lastRealTime; s++ {
		signals = append(signals, unix.Signal(s))
	}
	return signals
}

// A Relay holds signals until it has a child to send them to. A process can have only one, which
// lasts until it exits.
type Relay struct{ pipe *os.File }

// Start begins to hold signals. Those that are ignored stay so for now, for the child to inherit.
func Start() (*Relay, error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	pipeFD = int64(fds[1])
	catch(false)
	return &Relay{os.NewFile(uintptr(fds[0]), "signals")}, nil
}

func catch(ignored bool) {
	const flags = 0x4 | 0x04000000 | 0x08000000 | 0x10000000 // SA_SIGINFO, RESTORER, ONSTACK, RESTART
	handler, restorer := addresses()
	action := [4]uintptr{handler, flags, restorer, ^uintptr(0)}
	for _, s := range relayed() {
		if signal.Ignored(s) == ignored {
			// The signal is valid and the action is readable, so this cannot fail.
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(s), uintptr(unsafe.Pointer(&action)), 0, 8, 0, 0)
		}
	}
}

// To sends the held signals, and all later ones, to child.
func (r *Relay) To(child *os.Process) {
	catch(true)
	go func() {
		for i := new(info); binary.Read(r.pipe, binary.NativeEndian, i) == nil; {
			if s := syscall.Signal(i.Signal); !fromTerminal(s, i.Code) && int(i.Sender) != child.Pid {
				_ = child.Signal(s) // it may have ended
			}
		}
	}()
}

func fromTerminal(s syscall.Signal, code int32) bool {
	return code == sentByKernel && (s == unix.SIGINT || s == unix.SIGQUIT || s == unix.SIGWINCH)
}
