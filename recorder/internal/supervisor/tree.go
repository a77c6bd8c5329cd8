//go:build linux && amd64

package supervisor

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/cpu"
	"github.com/reprise-faas/reprise/internal/memfile"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recording"
)

// RootSlot is the slot of the recorded command's own process.
const RootSlot = 0

const (
	futexWait = 0
	futexWake = 1
)

// A Tree is what the processes of one recording share with its supervisor. It holds all that a
// second supervisor needs to take over from the first.
type Tree struct {
	Image    *os.File // the stub
	Memory   *os.File
	Listener *os.File

	// Guests can write all of this, so nothing that is read from it is trusted.
	shared *stub.Tree
	front  []byte // the memory before the rings
}

// NewTree returns a Tree whose RootSlot awaits a process.
func NewTree() (_ *Tree, err error) {
	t := new(Tree)
	defer func() {
		if err != nil {
			t.Close()
		}
	}()
	if t.Image, err = memfile.Program("reprise-stub", stub.Image); err != nil {
		return nil, err
	}
	if t.Memory, err = memfile.New("reprise-rings", slotOffset(stub.MaxSlots)); err != nil {
		return nil, err
	}
	if err := t.mapFront(); err != nil {
		return nil, err
	}
	t.initialise()
	if t.Listener, err = listen(t.shared.Address[:]); err != nil {
		return nil, err
	}
	return t, nil
}

// OpenTree returns the Tree whose files another process made.
func OpenTree(image, memory, listener *os.File) (*Tree, error) {
	t := &Tree{Image: image, Memory: memory, Listener: listener}
	return t, t.mapFront()
}

func (t *Tree) mapFront() (err error) {
	if t.front, err = t.mmap(0, stub.RingsOffset); err == nil {
		t.shared = (*stub.Tree)(unsafe.Pointer(&t.front[0]))
	}
	return err
}

func (t *Tree) mmap(offset int64, size int) ([]byte, error) {
	b, err := unix.Mmap(int(t.Memory.Fd()), offset, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return b, os.NewSyscallError("mmap", err)
}

func (t *Tree) initialise() {
	s := t.shared
	var name [len(s.Address) / 2]byte
	rand.Read(name[:])
	rand.Read(s.Secret[:])
	hex.Encode(s.Address[:], name[:])
	for _, m := range cpu.PortableMasks() {
		s.Mask[s.Masks] = stub.CPUIDMask{Leaf: m.Leaf, Subleaf: m.Subleaf, Reg: m.Register, Keep: m.Keep}
		s.Masks++
	}
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&s.Cpu)), 0, 0) // or CPU 0
	s.Logs, s.Processes, s.Reach = recording.RootLog, 1, RootSlot+1
	s.Slot[RootSlot] = stub.Slot{State: stub.SlotInUse, Log: recording.RootLog}
}

// listen does without package net, whose files turn blocking when they are passed to a child.
func listen(name []byte) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	f := os.NewFile(uintptr(fd), "listener")
	if err = unix.Bind(fd, &unix.SockaddrUnix{Name: "@" + string(name)}); err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("listen", err), f.Close())
	}
	return f, nil
}

// PrepareRoot tells the first stub that its descriptors 1 and 2 are the streams to record.
func (t *Tree) PrepareRoot() error {
	r, err := t.mapRing(RootSlot)
	if err != nil {
		return err
	}
	for i, fd := range []int{unix.Stdout, unix.Stderr} {
		r.header.Stream[i] = stub.StreamFD{Fd: uint32(fd), Stream: uint32(fd)}
		r.header.Streams++
		// Guests open /dev/null for reasons of their own, so that one is not known by its file.
		var st unix.Stat_t
		if unix.Fstat(fd, &st) == nil && (st.Mode&unix.S_IFMT != unix.S_IFCHR || st.Rdev != unix.Mkdev(1, 3)) {
			t.shared.Output[i] = stub.FileID{Device: st.Dev, Inode: st.Ino}
		}
	}
	return r.unmap()
}

// SetPid names the process of a slot.
func (t *Tree) SetPid(slot, pid int) {
	atomic.StoreUint32(&t.shared.Slot[slot].Pid, uint32(pid))
	t.ringDoorbell()
}

// IsClosed reports whether a supervisor has completed the recording.
func (t *Tree) IsClosed() bool { return atomic.LoadUint32(&t.shared.Closed) != 0 }

// Close releases the files. The memory stays mapped, since a request may still be using it.
func (t *Tree) Close() {
	_ = errors.Join(t.Image.Close(), t.Memory.Close(), t.Listener.Close())
}

func (t *Tree) beat() { atomic.AddUint32(&t.shared.Heartbeat, 1) }

func (t *Tree) ringDoorbell() {
	atomic.AddUint32(&t.shared.Doorbell, 1)
	wake(&t.shared.Doorbell)
}

// releaseLease frees the turn at shared memory, if the process of this log died holding it.
func (t *Tree) releaseLease(log uint32) {
	if atomic.CompareAndSwapUint32(&t.shared.Lease, log, 0) {
		wake(&t.shared.Lease)
	}
}

func slotOffset(slot int) int64 { return stub.RingsOffset + int64(slot)*stub.RingStride }

// sleep waits until word is woken or no longer holds value. A timeout of 0 means none.
func sleep(word *uint32, value uint32, timeout time.Duration) {
	var limit *unix.Timespec
	if timeout > 0 {
		limit = new(unix.NsecToTimespec(int64(timeout)))
	}
	// Each way of returning means the same to the caller: look again.
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value),
		uintptr(unsafe.Pointer(limit)), 0, 0)
}

func wake(word *uint32) {
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, 1<<31-1)
}
