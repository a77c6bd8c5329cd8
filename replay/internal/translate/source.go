//go:build linux && amd64

package translate

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/x86"
	"github.com/reprise-faas/reprise/replay/internal/executor"
	"github.com/reprise-faas/reprise/replay/internal/player"
)

const (
	maxSource = maxInsts * x86.MaxLen
	// readAhead is how much code is fetched at once, since a question costs as much as several pages.
	readAhead = 4 * pageSize
)

// A codeReader gives a guest's code, for as long as that does not run.
type codeReader struct {
	*Translator
	guest    *player.Guest
	volatile map[uint64][]byte
}

// read returns what can be executed from addr on, as far as one block may reach.
func (r *codeReader) read(addr uint64) (code []byte, volatile bool, err error) {
	page, volatile, err := r.page(addr / pageSize)
	if page == nil {
		return nil, false, err
	}
	if code = page[addr%pageSize:]; len(code) >= maxSource {
		return code, volatile, nil
	}
	next, nextVolatile, err := r.page(addr/pageSize + 1)
	return slices.Concat(code, next[:min(len(next), maxSource)]), volatile || nextVolatile, err
}

func (r *codeReader) page(number uint64) (content []byte, volatile bool, err error) {
	if content, ok := r.pages[number]; ok {
		return content, false, nil
	} else if content, ok := r.volatile[number]; ok {
		return content, true, nil
	}
	addr := number * pageSize
	m := r.guest.MappingAt(addr)
	if !m.Allows(unix.PROT_EXEC) {
		return nil, false, nil
	}
	known, start, end := r.pages, max(m.Start, addr&^(readAhead-1)), min(m.End, addr|(readAhead-1)+1)
	if volatile = m.Shared || m.Allows(unix.PROT_WRITE); volatile {
		if r.volatile == nil {
			r.volatile = map[uint64][]byte{}
		}
		known, start, end = r.volatile, addr, addr+pageSize
	}
	if !m.Allows(unix.PROT_READ) {
		r.guest.Protect(start, end-start, m.Protection|unix.PROT_READ) // and so it stays, for the checks of its blocks
	}
	content = make([]byte, end-start)
	if err := r.guest.Fetch(content, []executor.Range{{Addr: start, Size: end - start}}); err != nil {
		return nil, false, err
	}
	for at := start; at < end; at += pageSize {
		known[at/pageSize] = content[at-start:][:pageSize]
	}
	return known[number], volatile, nil
}
