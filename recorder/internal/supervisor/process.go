//go:build linux && amd64

package supervisor

import (
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recorder/internal/stub"
)

// process is a slot in use. All of it but dead belongs to the supervisor's loop.
type process struct {
	slot     int
	id       uint32 // of its log, or of a copier's keyframe
	isRoot   bool   // the recorded command
	isCopier bool
	ring     *ring
	scribe   *scribe

	pid     int
	watched bool
	pidfd   *os.File // nil if the process is polled for
	dead    atomic.Bool

	hasCallers bool // who wait for an answer
	callersDue time.Duration

	// As of the last look.
	over, neverRan bool
	head           uint64
}

// look notes how far the process has come. Its death is read first, so that its last record is seen.
func (p *process) look(t *Tree, isOwnChild bool) {
	slot := &t.shared.Slot[p.slot]
	if p.pid = t.pid(p.slot); p.pid != 0 && !isOwnChild {
		if !p.watched {
			p.watch(t.ringDoorbell)
			p.dead.CompareAndSwap(false, p.hasEnded())
		}
		if p.isPolled() && unix.Kill(p.pid, 0) == unix.ESRCH {
			p.dead.Store(true)
		}
	}
	p.neverRan = atomic.LoadUint32(&slot.State) == stub.SlotAbandoned
	p.over = !p.isRoot && (p.dead.Load() || p.neverRan)
	p.head = p.ring.head()
}

// drain reads what the process had written at the last look, and reports whether there was anything.
func (p *process) drain(t *Tree) bool {
	if p.head == p.ring.tail {
		return false
	}
	p.scribe.clock.update()
	for p.ring.tail != p.head {
		if err := p.ring.read(p.head, p.scribe.record); err != nil {
			p.scribe.gap(err.Error(), p.scribe.clock.now())
		}
		p.scribe.endBatch()
		p.ring.release()
		t.beat()
	}
	return true
}

// watch calls onDeath from another goroutine when the process has ended, where the kernel can tell.
func (p *process) watch(onDeath func()) {
	p.watched = true
	fd, err := unix.PidfdOpen(p.pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return
	}
	p.pidfd = os.NewFile(uintptr(fd), "pidfd")
	conn, _ := p.pidfd.SyscallConn() // fails only for a nil file
	go func() {
		if conn.Read(isReadable) == nil {
			p.dead.Store(true)
			onDeath()
		}
	}()
}

func (p *process) isPolled() bool { return p.watched && p.pidfd == nil }

func isReadable(fd uintptr) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return n > 0
}

// hasEnded is more up to date than dead.
func (p *process) hasEnded() bool {
	return p.dead.Load() || p.pidfd != nil && isReadable(p.pidfd.Fd())
}

// isConnected borrows a socket of the process to see if its other end is open. That takes the right
// to trace the process.
func (p *process) isConnected(fd int32) (open, known bool) {
	pidfd, err := unix.PidfdOpen(p.pid, 0)
	if err != nil {
		return false, false
	}
	defer func() { _ = unix.Close(pidfd) }()
	socket, err := unix.PidfdGetfd(pidfd, int(fd), 0)
	if err != nil {
		return false, false
	}
	defer func() { _ = unix.Close(socket) }()
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLRDHUP}}, 0)
	return n == 0, err == nil
}

func (p *process) close() {
	if p.pidfd != nil {
		_ = p.pidfd.Close()
	}
	_ = p.ring.unmap()
}
