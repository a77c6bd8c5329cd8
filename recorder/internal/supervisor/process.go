//go:build linux && amd64

package supervisor

import (
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
)

// A keyframe ends a gap. If gaps keep coming, the keyframes are spaced further and further apart,
// since each holds the guest up.
const (
	leastBackoff = 100 * time.Millisecond
	mostBackoff  = time.Minute
	calmTime     = 30 * time.Second // without a gap, after which the spacing starts afresh
	never        = time.Duration(1<<63 - 1)
)

// process is a slot in use. All of it but dead belongs to the supervisor's loop.
type process struct {
	slot   int
	id     uint32 // of its log
	ring   *ring
	scribe scribe

	watched bool
	pidfd   *os.File // nil if the process is polled for
	dead    atomic.Bool

	unflushed   bool
	keyframeDue time.Duration
	backoff     time.Duration
	lastGap     time.Duration
}

// drain reads what the process has written, and reports whether there was anything.
func (p *process) drain(t *Tree) bool {
	head := p.ring.head()
	if head == p.ring.tail {
		return false
	}
	p.scribe.clock.update()
	for p.ring.tail != head {
		if err := p.ring.read(head, p.scribe.record); err != nil {
			p.scribe.gap(err.Error(), p.scribe.clock.now())
		}
		p.scribe.end()
		p.ring.release()
		t.beat()
	}
	p.unflushed = true
	return true
}

func (p *process) flush() {
	if p.unflushed && p.scribe.log != nil {
		p.scribe.check(p.scribe.log.Flush())
	}
	p.unflushed = false
}

func (p *process) scheduleRecovery(now time.Duration) {
	if now-p.lastGap > p.backoff+calmTime {
		p.backoff = 0
	}
	p.lastGap, p.keyframeDue = now, now+p.backoff
	p.backoff = min(max(4*p.backoff, leastBackoff), mostBackoff)
}

// watch calls onDeath from another goroutine when the process has ended. Where the kernel cannot
// tell, poll has to be called instead.
func (p *process) watch(pid int, onDeath func()) {
	p.watched = true
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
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

func isReadable(fd uintptr) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return n > 0
}

// hasEnded is more up to date than dead.
func (p *process) hasEnded() bool {
	return p.dead.Load() || p.pidfd != nil && isReadable(p.pidfd.Fd())
}

func (p *process) poll(pid int) {
	if p.pidfd == nil && unix.Kill(pid, 0) == unix.ESRCH {
		p.dead.Store(true)
	}
}

// ending says how the process ended, as far as its own log shows.
func (p *process) ending() (recording.Ending, int64) {
	if p.scribe.exit != nil {
		return recording.Exited, *p.scribe.exit
	}
	return recording.Killed, 0
}

func (p *process) close() {
	if p.pidfd != nil {
		_ = p.pidfd.Close()
	}
	_ = p.ring.unmap()
}
