package analyst

import (
	"errors"
	"os"
	"runtime/debug"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recorder/internal/sites"
	"github.com/reprise-faas/reprise/recorder/internal/sources"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
)

// A study is a file that is being analysed in this process.
type study struct {
	content []byte
	planner *sites.Planner // made for the first probe
}

func newStudy(f *os.File) (*study, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	content, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	return &study{content: content}, os.NewSyscallError("mmap", err)
}

func (s *study) close() { _ = unix.Munmap(s.content) }

func (s *study) answer(q question) (a answer) {
	// Someone may truncate the file under its mapping.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			a, s.planner = answer{Failed: true}, nil
		}
	}()
	var err error
	if q.Probes {
		a.Plan, err = s.probes(q.Offset)
	} else {
		a.Plan, err = s.sites()
		a.Sources = sources.OfProgram(sites.SourceNames(s.content))
	}
	a.Failed = err != nil && !errors.Is(err, sites.ErrNotELF)
	return a
}

func appendSite(plan []byte, s stub.Site, code []byte) []byte {
	s.Size = uint8(copy(s.Code[:], code))
	return append(plan, unsafe.Slice((*byte)(unsafe.Pointer(&s)), unsafe.Sizeof(s))...)
}

func (s *study) sites() (plan []byte, err error) {
	found, err := sites.Find(s.content)
	for _, f := range found {
		plan = appendSite(plan, stub.Site{
			Offset: uint32(f.Offset), Kind: uint8(f.Kind), Length: f.Length,
			Back: f.Detour.Back, Covers: f.Detour.Covers, Fixups: f.Detour.Fixups,
		}, f.Detour.Code)
	}
	return plan, err
}

func (s *study) probes(offset uint64) (plan []byte, err error) {
	if s.planner == nil {
		if s.planner, err = sites.NewPlanner(s.content); err != nil {
			return nil, err
		}
	}
	for _, p := range s.planner.Probes(offset) {
		plan = appendSite(plan, stub.Site{Offset: uint32(p.Offset), Length: p.First, Covers: p.Covers, Fixups: p.Fixups}, p.Code)
	}
	return plan, nil
}
