package witness

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

const ringSize = 1 << 20 // as in c/witness.c

// Options describe the recording that is to be witnessed.
type Options struct {
	Dir      string    // in which the supervisors of one machine find each other's programs
	Started  time.Time // what times count from
	Stub     *os.File  // whose execution is no news
	Listener *os.File  // the supervisor's socket, with which the stub talks
	// Wake is called, on another goroutine, when Hear should be.
	Wake func()
}

// A Witness watches one cgroup. Its methods are for one goroutine at a time.
type Witness struct {
	*installation
	epoch time.Duration // Options.Started, on the kernel's monotonic clock
	scope kernelScope

	ring     *ebpf.Map
	reader   *ringbuf.Reader
	bell     *os.File
	isDozing atomic.Bool // the last Hear found nothing
	links    []link.Link

	record ringbuf.Record
	open   map[uint32]*openTally // by the kernel's id of the thread
}

// Open does what can be done before the cgroup is known.
func Open(o Options) (_ *Witness, err error) {
	w := &Witness{epoch: epochOf(o.Started), open: map[uint32]*openTally{}}
	if w.scope, err = newScope(o); err != nil {
		return nil, err
	} else if w.installation, err = install(o.Dir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			w.Close()
		}
	}()
	if w.ring, err = ebpf.NewMap(&ebpf.MapSpec{Name: "reprise_ring", Type: ebpf.RingBuf, MaxEntries: ringSize}); err != nil {
		return nil, explain(err)
	} else if w.reader, err = ringbuf.NewReader(w.ring); err != nil {
		return nil, err
	}
	w.reader.SetDeadline(time.Unix(1, 0))
	return w, w.listen(o.Wake)
}

// epochOf takes the best of a few readings, as it may be interrupted between the two clocks.
func epochOf(started time.Time) (epoch time.Duration) {
	epoch = 1<<63 - 1
	for range 3 {
		since := time.Since(started)
		epoch = min(epoch, monotonic()-since)
	}
	return epoch
}

func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // which every kernel has
	return time.Duration(now.Nano())
}

func newScope(o Options) (s kernelScope, _ error) {
	var stub unix.Stat_t
	var listener *unix.Ucred
	conn, err := o.Listener.SyscallConn() // Fd would make it blocking
	if err == nil {
		err = errors.Join(conn.Control(func(fd uintptr) {
			listener, _ = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		}), unix.Fstat(int(o.Stub.Fd()), &stub))
	}
	if err != nil || listener == nil {
		return s, errors.Join(errors.New("the witness cannot tell the stub from the guest"), err)
	}
	const minorBits = 20 // of a device's number within the kernel
	var key [4]byte
	rand.Read(key[:])
	return kernelScope{
		StubInode: stub.Ino, StubDevice: unix.Major(stub.Dev)<<minorBits | unix.Minor(stub.Dev),
		Listener: uint32(listener.Pid), Key: binary.NativeEndian.Uint32(key[:])&^7 | 3, // its powers repeat as late as any can
	}, nil
}

// listen wakes a supervisor that has stopped looking by itself, or whose ring fills.
func (w *Witness) listen(wake func()) error {
	fd, err := unix.FcntlInt(uintptr(w.ring.FD()), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	_ = unix.SetNonblock(fd, true)
	w.bell = os.NewFile(uintptr(fd), "ring")
	conn, _ := w.bell.SyscallConn() // fails only for a nil file
	go func() {
		_ = conn.Read(func(uintptr) (done bool) {
			if w.isDozing.Swap(false) || w.reader.AvailableBytes() > ringSize/8 {
				wake()
			}
			return false
		})
	}()
	return nil
}

// Watch begins with the processes that are in a cgroup, or come into it. It takes over from any other witness there.
func (w *Witness) Watch(dir string) error {
	cgroup, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer cgroup.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(cgroup.Fd()), &st); err != nil {
		return os.NewSyscallError("fstat", err)
	}
	for i, program := range w.hooks {
		l, err := link.AttachRawLink(link.RawLinkOptions{Target: int(cgroup.Fd()), Program: program, Attach: hookTypes[i]})
		if err != nil {
			return fmt.Errorf("the witness cannot attach to %s: %w", dir, err)
		}
		w.links = append(w.links, l)
	}
	w.sweep(cgroup)
	var former kernelScope
	if w.scope.Cgroup = st.Ino; w.scopes.Lookup(st.Ino, &former) == nil {
		w.scope.Key = former.Key // which the threads go on using
	}
	if err := errors.Join(w.rings.Put(st.Ino, w.ring), w.scopes.Put(st.Ino, w.scope)); err != nil {
		return fmt.Errorf("the witness cannot watch one more cgroup: %w", err)
	}
	return nil
}

// Close ends the watch.
func (w *Witness) Close() {
	if w.scope.Cgroup != 0 {
		w.release(w.scope.Cgroup)
	}
	for _, l := range w.links {
		_ = l.Close()
	}
	if w.bell != nil {
		_ = w.bell.Close() // which waits for its goroutine to leave the reader alone
	}
	if w.reader != nil {
		_ = w.reader.Close()
	}
	_ = w.ring.Close()
	w.close()
}
