//go:build linux && amd64

package player

import (
	"slices"
	"sort"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
)

const (
	pageSize    = recording.PageSize
	protections = unix.PROT_READ | unix.PROT_WRITE | unix.PROT_EXEC
	// maxRegions is twice the mappings that the kernel allows by default.
	maxRegions = 1 << 17
	maxLabel   = 1024
)

// A region is a run of pages that are mapped alike.
type region struct {
	start, end uint64
	offset     uint64 // of start in the source; 0 for zeros
	mapping
}

type mapping struct {
	protection  uint64
	wasWritable bool // at some time, so that it may differ from its source
	source      recording.Source
	label       string
	backing     executor.Backing
	base        uint64 // of the source in the backing
}

// A space follows a guest's mappings, as the effects change them. It runs ahead of the executor, and
// is right only as long as that does not fail.
type space struct {
	regions []region // in order
	lost    bool     // there were too many
}

func (s *space) clone() space { return space{slices.Clone(s.regions), s.lost} }

func wholePages(size uint64) uint64 { return (size + pageSize - 1) &^ (pageSize - 1) }

// after returns the index of the first region that ends after addr.
func (s *space) after(addr uint64) int {
	return sort.Search(len(s.regions), func(i int) bool { return s.regions[i].end > addr })
}

// within returns the regions that overlap a range.
func (s *space) within(addr, size uint64) []region {
	first := s.after(addr)
	last := first
	for last < len(s.regions) && s.regions[last].start < addr+size {
		last++
	}
	return s.regions[first:last]
}

func (s *space) showsFile(addr, size uint64) bool {
	return s.lost || slices.ContainsFunc(s.within(addr, size), func(r region) bool { return r.backing == executor.Files })
}

// from returns the part of a region from addr on.
func (r region) from(addr uint64) region {
	if r.backing != executor.Anonymous {
		r.offset += addr - r.start
	}
	r.start = addr
	return r
}

// cut returns the parts of regions that lie in a range.
func (s *space) cut(start, end uint64) []region {
	parts := slices.Clone(s.within(start, end-start))
	for i, r := range parts {
		parts[i] = r.from(max(r.start, start))
		parts[i].end = min(r.end, end)
	}
	return parts
}

// replace puts regions, which lie in a range, in place of what is there.
func (s *space) replace(start, end uint64, with ...region) {
	if s.lost || end <= start {
		return
	}
	// The neighbours are rewritten too, since they may be split or joined.
	first := max(s.after(start)-1, 0)
	last := min(s.after(end)+1, len(s.regions))
	var before, after []region
	for _, r := range s.regions[first:last] {
		if r.end > end {
			after = append(after, r.from(max(r.start, end)))
		}
		if r.start < start {
			r.end = min(r.end, start)
			before = append(before, r)
		}
	}
	s.regions = slices.Replace(s.regions, first, last, join(slices.Concat(before, with, after))...)
	if len(s.regions) > maxRegions {
		*s = space{lost: true}
	}
}

func join(regions []region) []region {
	joined := regions[:0]
	for _, r := range regions {
		if n := len(joined) - 1; n >= 0 && joined[n].end == r.start && joined[n].mapping == r.mapping &&
			joined[n].from(r.start).offset == r.offset {
			joined[n].end = r.end
		} else {
			joined = append(joined, r)
		}
	}
	return joined
}

// add follows a Map, which shows a backing from an offset.
func (s *space) add(f *recording.Effect, backing executor.Backing, offset uint64) {
	r := region{start: f.Addr, end: f.Addr + wholePages(f.Size)}
	r.backing, r.label = backing, string(f.Data[:min(len(f.Data), maxLabel)])
	if r.protect(f.Value); backing != executor.Anonymous {
		r.source, r.offset, r.base = f.Source, f.Offset, offset-f.Offset
	}
	s.replace(r.start, r.end, r)
}

func (m *mapping) protect(protection uint64) {
	m.protection = protection & protections
	m.wasWritable = m.wasWritable || protection&unix.PROT_WRITE != 0
}

func (s *space) unmap(addr, size uint64) { s.replace(addr, addr+wholePages(size)) }

func (s *space) protect(addr, size, protection uint64) {
	parts, end := s.cut(addr, addr+wholePages(size)), addr
	for i := range parts {
		if parts[i].start != end {
			parts = parts[:i]
			break
		}
		parts[i].protect(protection)
		end = parts[i].end
	}
	s.replace(addr, end, parts...)
}

// remap is as mremap, for which a size of 0 asks for a second view of shared memory.
func (s *space) remap(addr, size, newAddr, newSize uint64) {
	size, newSize = wholePages(size), wholePages(newSize)
	parts := s.cut(addr, addr+max(min(size, newSize), pageSize))
	if len(parts) == 0 {
		return
	}
	if newSize > size {
		parts[len(parts)-1].end = addr + newSize
	}
	for i := range parts {
		parts[i].start += newAddr - addr
		parts[i].end += newAddr - addr
	}
	s.unmap(addr, size)
	s.replace(newAddr, newAddr+newSize, parts...)
}
