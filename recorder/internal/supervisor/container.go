//go:build linux && amd64

package supervisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/memfile"
	"github.com/reprise-faas/reprise/internal/s3auth"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
)

var errNoRoot = errors.New("the container's files cannot be reached")

// A ledger is what a container's supervisors hand down to each other. They are more privileged than
// its guests, so they take no process id from the tree.
type ledger struct {
	pids [stub.MaxSlots]atomic.Uint32 // as the kernel has named them
}

// NewContainerTree returns a Tree with no root, which any process can join that has dir mounted.
func NewContainerTree(dir string) (*Tree, error) {
	return newTree(func(t *Tree) (err error) {
		s := t.shared
		s.Nested, s.Optional, s.Slot[RootSlot].State = 1, 1, stub.SlotClaimed
		copy(s.Address[:], stub.SandboxSocket)
		if t.Ledger, err = memfile.New("reprise-ledger", int64(unsafe.Sizeof(ledger{}))); err != nil {
			return err
		}
		if err := t.mapLedger(); err != nil {
			return err
		}
		// The folder's own path may be too long for a socket's.
		folder, err := os.Open(dir)
		if err != nil {
			return err
		}
		defer folder.Close()
		path := filepath.Join(memfile.Path(folder), filepath.Base(stub.SandboxSocket))
		if t.Listener, err = listen(path); err != nil {
			return err
		}
		return os.Chmod(path, 0o666)
	})
}

func (t *Tree) mapLedger() error {
	b, err := unix.Mmap(int(t.Ledger.Fd()), 0, int(unsafe.Sizeof(ledger{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err == nil {
		t.ledger = (*ledger)(unsafe.Pointer(&b[0]))
	}
	return os.NewSyscallError("mmap", err)
}

func (t *Tree) isContainer() bool { return t.ledger != nil }

func (t *Tree) isRoot(slot int) bool { return slot == RootSlot && !t.isContainer() }

// locate finds a guest's path without opening it, and never outside its container.
func (t *Tree) locate(path string, pid int) (*os.File, error) {
	if !t.isContainer() {
		return os.OpenFile(path, unix.O_PATH, 0)
	}
	root, err := os.OpenFile(fmt.Sprintf("/proc/%d/root", pid), unix.O_PATH, 0)
	if err != nil {
		return nil, errNoRoot
	}
	defer root.Close()
	fd, err := unix.Openat2(int(root.Fd()), path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
	if err != nil {
		return nil, os.NewSyscallError("openat2", err)
	}
	return os.NewFile(uintptr(fd), path), nil
}

// guestFiles finds the files that the guests' variables name. It is nil if they are this process's too.
func (t *Tree) guestFiles() s3auth.Locator {
	if !t.isContainer() {
		return nil
	}
	return func(path string) (string, func(), error) {
		for slot := range t.ledger.pids {
			if t.pid(slot) == 0 {
				continue
			}
			// A process that has ended has no root.
			if f, err := t.locate(path, t.pid(slot)); err == nil {
				return memfile.Path(f), func() { _ = f.Close() }, nil
			} else if !errors.Is(err, errNoRoot) {
				return "", nil, err
			}
		}
		return "", nil, errNoRoot
	}
}

// Release is Close for the process that has made a container's tree, and has handed it on.
func (t *Tree) Release() {
	t.Close()
	_ = unix.Munmap(t.front)
	_ = unix.Munmap(bytesOf(t.ledger))
}
