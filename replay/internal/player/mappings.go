//go:build linux && amd64

package player

import (
	"io"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
)

// A Mapping is a run of a guest's pages that are mapped alike.
type Mapping struct {
	Start, End uint64
	Protection uint64
	Shared     bool   // it shows a Shared source, and so may change with no write to it
	File       string // the name of the File source that it shows, if any
	Offset     uint64 // in that
	Path       string // which the recorder gave it; anything may stand here
}

// Allows reports whether the mapping has all of some protections.
func (m Mapping) Allows(protection uint64) bool { return m.Protection&protection == protection }

func (r *region) public() Mapping {
	m := Mapping{Start: r.start, End: r.end, Protection: r.protection, Shared: r.source.Kind == recording.Shared, Path: r.label}
	if r.source.Kind == recording.File {
		m.File, m.Offset = r.source.Name, r.offset
	}
	return m
}

// Mappings returns those that overlap a range, in order.
func (g *Guest) Mappings(addr, size uint64) (all []Mapping) {
	for _, r := range g.process.guest.space.within(addr, size) {
		all = append(all, r.public())
	}
	return all
}

// MappingAt returns the one that holds an address. If none does, it is zero and allows nothing.
func (g *Guest) MappingAt(addr uint64) Mapping {
	if within := g.process.guest.space.within(addr, 1); len(within) > 0 {
		return within[0].public()
	}
	return Mapping{}
}

// File returns the content of a File source. It lasts as long as the scene.
func (s *Scene) File(name string) (*io.SectionReader, error) {
	sources := s.session.sources
	offset := int64(sources.file(name))
	if err := sources.await(); err != nil {
		return nil, err
	}
	// Files are written whole, so the first hole follows the last page.
	end, err := sources.files.Seek(offset, unix.SEEK_HOLE)
	return io.NewSectionReader(sources.files, offset, end-offset), err
}

// ReadCopy fills p with what a Copy from the Pages source would write.
func (s *Scene) ReadCopy(p []byte, f *recording.Effect) error {
	return s.session.sources.read(f.Source, p, f.Offset)
}
