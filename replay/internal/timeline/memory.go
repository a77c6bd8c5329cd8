//go:build linux && amd64

package timeline

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
	"github.com/reprise-faas/reprise/replay/internal/player"
)

const (
	pageSize = recording.PageSize
	maxPages = 16 << 10 // that a Memory keeps
)

// A Memory reads that of a guest which does not run, and keeps the pages.
//
// What cannot be read is zeros to all but Read. So whoever follows a program's pointers needs no
// more checks than those against values that make no sense, which it needs anyway.
type Memory struct {
	guest *player.Guest
	pages map[uint64][]byte
}

// NewMemory returns one that has read nothing yet.
func NewMemory(g *player.Guest) *Memory { return &Memory{g, map[uint64][]byte{}} }

// Forget must be called when the guest has run, or has been written to.
func (m *Memory) Forget() { clear(m.pages) }

func (m *Memory) page(addr uint64) []byte {
	page, ok := m.pages[addr]
	if ok || !m.guest.MappingAt(addr).Allows(unix.PROT_READ) {
		return page
	}
	if len(m.pages) == maxPages {
		m.Forget()
	}
	if page = make([]byte, pageSize); m.guest.Ready() != nil || m.guest.Fetch(page, []executor.Range{{Addr: addr, Size: pageSize}}) != nil {
		page = nil // and a guest that has failed says so when it is next moved
	}
	m.pages[addr] = page
	return page
}

// Read fills p as far as it can.
func (m *Memory) Read(p []byte, addr uint64) (n int, err error) {
	for n < len(p) {
		at := addr + uint64(n)
		page := m.page(at &^ (pageSize - 1))
		if page == nil {
			return n, fmt.Errorf("the memory at %#x cannot be read", at)
		}
		n += copy(p[n:], page[at%pageSize:])
	}
	return n, nil
}

// Bytes returns a copy of some.
func (m *Memory) Bytes(addr uint64, size int) []byte {
	p := make([]byte, max(size, 0))
	_, _ = m.Read(p, addr)
	return p
}

// Uint64 reads a word.
func (m *Memory) Uint64(addr uint64) uint64 {
	var word [8]byte
	_, _ = m.Read(word[:], addr)
	return binary.LittleEndian.Uint64(word[:])
}

// Uint32 reads half of one.
func (m *Memory) Uint32(addr uint64) uint32 { return uint32(m.Uint64(addr)) }

// Uint8 reads a byte.
func (m *Memory) Uint8(addr uint64) uint8 { return uint8(m.Uint64(addr)) }

// CString reads up to a zero byte, or a limit.
func (m *Memory) CString(addr uint64, limit int) string {
	text, _, _ := bytes.Cut(m.Bytes(addr, limit), []byte{0})
	return string(text)
}
