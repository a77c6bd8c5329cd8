//go:build linux && amd64

package executor

import (
	"encoding/binary"
	"errors"
	"os"
	"strconv"

	"github.com/reprise-faas/reprise/internal/cpu"
)

// ErrUnreadable means that memory which was asked for is not there. The executor goes on.
var ErrUnreadable = errors.New("the guest's memory cannot be read")

// A Range is some of the guest's memory.
type Range struct{ Addr, Size uint64 }

// Fetch fills p with readable ranges, one after the other. Their sizes must add up to its length.
func (e *Executor) Fetch(p []byte, ranges []Range) error {
	return e.receive(p, func() {
		for _, r := range ranges {
			e.sendBulk(command{Operation: opFetch, Address: r.Addr, Size: r.Size}, nil)
		}
	})
}

// FetchThread returns the selected thread's state, as SetRegisters and SetVectors take it.
func (e *Executor) FetchThread() (values []byte, area *[cpu.XSaveSize]byte, err error) {
	const size = 8 * registers
	state := make([]byte, size+cpu.XSaveSize)
	err = e.receive(state, func() { e.send(command{Operation: opFetchThread}, nil) })
	return state[:size], (*[cpu.XSaveSize]byte)(state[size:]), err
}

func (e *Executor) receive(p []byte, ask func()) error {
	e.swapInbox(p)
	ask()
	err := e.Sync()
	if left := e.swapInbox(nil); err == nil && len(left) > 0 {
		return ErrUnreadable
	}
	return err
}

func (e *Executor) swapInbox(room []byte) (old []byte) {
	e.inbox.Lock()
	defer e.inbox.Unlock()
	old, e.inbox.room = e.inbox.room, room
	return old
}

// openPagemap may return nil. Once an executor has become another user, opening its pagemap would
// take the right to trace it.
func openPagemap(pid int) *os.File {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil // in the /proc of another namespace, the number means another process
	}
	f, _ := os.Open("/proc/" + strconv.Itoa(pid) + "/pagemap")
	return f
}

// KnowsPrivatePages reports whether PrivatePages can leave any out. It cannot in a forked executor,
// or where the kernel has no pagemap.
func (e *Executor) KnowsPrivatePages() bool { return e.pagemap != nil }

// PrivatePages visits each page of a range that the executor has a copy of, which all that were
// written do. The commands so far must have run.
func (e *Executor) PrivatePages(r Range, visit func(addr uint64) error) error {
	const (
		present, swapped, ofFile = 1 << 63, 1 << 62, 1 << 61
		entrySize, batch         = 8, 1 << 14
	)
	entries := make([]byte, min(r.Size/pageSize, batch)*entrySize)
	for page := range r.Size / pageSize {
		addr, entry := r.Addr+page*pageSize, uint64(present)
		if e.pagemap != nil {
			if page%batch == 0 {
				wanted := entries[:min(r.Size/pageSize-page, batch)*entrySize]
				if _, err := e.pagemap.ReadAt(wanted, int64(addr/pageSize*entrySize)); err != nil {
					return errors.Join(ErrUnreadable, err)
				}
			}
			entry = binary.LittleEndian.Uint64(entries[page%batch*entrySize:])
		}
		if entry&(present|swapped) != 0 && entry&ofFile == 0 {
			if err := visit(addr); err != nil {
				return err
			}
		}
	}
	return nil
}
