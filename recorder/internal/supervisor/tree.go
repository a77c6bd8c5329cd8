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
const RootSlot = stub.RootSlot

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
	Ledger   *os.File // of a container's tree; guests never get it

	// Guests can write all of this, so nothing that is read from it is trusted.
	shared *stub.Tree
	front  []byte // the memory before the rings
	ledger *ledger
}

// NewTree returns a Tree whose RootSlot awaits a process. If recording is optional, that process runs
// even where the stub cannot.
func NewTree(optional bool) (*Tree, error) {
	return newTree(func(t *Tree) (err error) {
		s := t.shared
		s.Logs, s.Processes = recording.RootLog, 1
		s.Slot[RootSlot] = stub.Slot{State: stub.SlotInUse, Log: recording.RootLog}
		if optional {
			s.Optional = 1
		}
		var name [len(s.Address) / 2]byte
		rand.Read(name[:])
		hex.Encode(s.Address[:], name[:])
		t.Listener, err = listen("@" + string(s.Address[:]))
		return err
	})
}

func newTree(complete func(*Tree) error) (_ *Tree, err error) {
	t := new(Tree)
	defer func() {
		if err != nil {
			t.Close()
		}
	}()
	if t.Image, err = memfile.Program("reprise-stub", stub.Image); err != nil {
		return nil, err
	}
	if t.Memory, err = memfile.Fixed("reprise-rings", slotOffset(stub.MaxSlots)); err != nil {
		return nil, err
	}
	if err := t.mapFront(); err != nil {
		return nil, err
	}
	t.initialise()
	if err := complete(t); err != nil {
		return nil, err
	}
	return t, nil
}

// Files returns what OpenTree needs in another process.
func (t *Tree) Files() []*os.File {
	if t.Ledger == nil {
		return []*os.File{t.Image, t.Memory, t.Listener}
	}
	return []*os.File{t.Image, t.Memory, t.Listener, t.Ledger}
}

// OpenTree returns the Tree whose Files another process made.
func OpenTree(files []*os.File) (*Tree, error) {
	t := &Tree{Image: files[0], Memory: files[1], Listener: files[2]}
	if len(files) == 3 {
		return t, t.mapFront()
	}
	t.Ledger = files[3]
	return t, errors.Join(t.mapFront(), t.mapLedger())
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
	rand.Read(s.Secret[:])
	for _, m := range cpu.PortableMasks() {
		s.Mask[s.Masks] = stub.CPUIDMask{Leaf: m.Leaf, Subleaf: m.Subleaf, Reg: m.Register, Keep: m.Keep}
		s.Masks++
	}
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&s.Cpu)), 0, 0) // or CPU 0
	s.Reach = RootSlot + 1
}

// listen does without package net, whose files turn blocking when they are passed to a child.
func listen(name string) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	f := os.NewFile(uintptr(fd), "listener")
	if err = unix.Bind(fd, &unix.SockaddrUnix{Name: name}); err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("listen", err), f.Close())
	}
	return f, nil
}

// SetPid names the process of a slot.
func (t *Tree) SetPid(slot, pid int) {
	if t.ledger != nil {
		t.ledger.pids[slot].Store(uint32(pid))
	}
	atomic.StoreUint32(&t.shared.Slot[slot].Pid, uint32(pid))
	t.ringDoorbell()
}

// pid is 0 until the process of a slot is known.
func (t *Tree) pid(slot int) int {
	if t.ledger != nil {
		return int(t.ledger.pids[slot].Load())
	}
	return int(atomic.LoadUint32(&t.shared.Slot[slot].Pid))
}

func (t *Tree) free(slot int) {
	if t.ledger != nil {
		t.ledger.pids[slot].Store(0)
	}
	atomic.AddUint32(&t.shared.Processes, ^uint32(0))
	atomic.StoreUint32(&t.shared.Slot[slot].State, stub.SlotFree)
}

// IsClosed reports whether a supervisor has completed the recording.
func (t *Tree) IsClosed() bool { return atomic.LoadUint32(&t.shared.Closed) != 0 }

// Close releases the files. The memory stays mapped, since a request may still be using it.
func (t *Tree) Close() {
	for _, f := range t.Files() {
		_ = f.Close()
	}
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
