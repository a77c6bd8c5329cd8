//go:build linux && amd64

package player

import (
	"bytes"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/replay/internal/executor"
)

// Bytes returns a copy of some of the guest's memory, or nil if not all of it can be read.
func (g *Guest) Bytes(addr uint64, size int) []byte {
	p := make([]byte, size)
	if size > 0 && g.Fetch(p, []executor.Range{{Addr: addr, Size: uint64(size)}}) != nil {
		return nil
	}
	return p
}

// CString reads up to a zero byte, of a path's length at most.
func (g *Guest) CString(addr uint64) string { return g.Text(addr, unix.PathMax) }

// Text reads up to a zero byte, or to the end of the page in which it reaches a limit.
func (g *Guest) Text(addr uint64, limit int) string {
	var text []byte
	for len(text) < limit {
		page := g.Bytes(addr, int(pageSize-addr%pageSize))
		before, _, ends := bytes.Cut(page, []byte{0})
		if text, addr = append(text, before...), addr+uint64(len(page)); ends || page == nil {
			break
		}
	}
	return string(text)
}

// Scan visits the pages from start to end that the guest has written, in runs. The runs that a long stretch is
// cut into overlap by a page, and each is valid only during its visit.
func (g *Guest) Scan(start, end uint64, visit func(addr uint64, piece []byte)) {
	const longest = 1 << 20
	if g.Sync() != nil {
		return
	}
	var run executor.Range
	var buffer []byte
	flush := func() {
		if uint64(len(buffer)) < run.Size {
			buffer = make([]byte, run.Size)
		}
		if run.Size > 0 && g.Fetch(buffer[:run.Size], []executor.Range{run}) == nil {
			visit(run.Addr, buffer[:run.Size])
		}
	}
	for _, m := range g.Mappings(start, end-start) {
		if m.Shared || !m.Allows(readWrite) {
			continue
		}
		from, to := max(m.Start, start&^(pageSize-1)), min(m.End, (end+pageSize-1)&^(pageSize-1))
		_ = g.PrivatePages(executor.Range{Addr: from, Size: to - from}, func(page uint64) error {
			if page != run.Addr+run.Size {
				flush()
				run = executor.Range{Addr: page}
			} else if run.Size == longest {
				flush()
				run = executor.Range{Addr: page - pageSize, Size: pageSize}
			}
			run.Size += pageSize
			return nil
		})
	}
	flush()
}
