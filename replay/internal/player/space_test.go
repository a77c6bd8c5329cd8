//go:build linux && amd64

package player

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
)

// A space must agree with a table that has an entry for each page.
func TestSpaceAgainstAModel(t *testing.T) {
	type entry struct {
		mapping
		offset uint64
	}
	random := rand.New(rand.NewPCG(1, 2))
	pages := func(most uint64) uint64 { return (1 + random.Uint64N(most)) * page }
	var s space
	model := map[uint64]entry{}
	for step := range 20_000 {
		addr, size, protection := pages(40), pages(6), random.Uint64N(4)
		switch random.IntN(4) {
		case 0:
			backing := []executor.Backing{executor.Anonymous, executor.Files}[random.IntN(2)]
			f := effect{Addr: addr, Size: size - 1, Offset: addr + pages(2), Value: protection}
			s.add(&f, backing, f.Offset)
			for i := uint64(0); i < size; i += page {
				e := entry{mapping: mapping{protection: protection, wasWritable: protection&2 != 0, backing: backing}}
				if backing == executor.Files {
					e.offset = f.Offset + i
				}
				model[addr+i] = e
			}
		case 1:
			s.unmap(addr, size)
			maps.DeleteFunc(model, func(at uint64, _ entry) bool { return at-addr < size })
		case 2:
			s.protect(addr, size, protection)
			for at := addr; at < addr+size; at += page {
				e, ok := model[at]
				if !ok {
					break
				}
				e.protection, e.wasWritable = protection, e.wasWritable || protection&2 != 0
				model[at] = e
			}
		case 3:
			e, ok := model[addr]
			if !ok {
				continue
			}
			to := pages(40)
			s.remap(addr, page, to, size)
			delete(model, addr)
			for i := uint64(0); i < size; i += page {
				if model[to+i] = e; e.backing == executor.Files {
					e.offset += page
				}
			}
		}
		got := map[uint64]entry{}
		for _, r := range s.regions {
			for at := r.start; at < r.end; at += recording.PageSize {
				got[at] = entry{r.mapping, r.from(at).offset}
			}
		}
		if !maps.Equal(got, model) || len(join(s.clone().regions)) != len(s.regions) {
			t.Fatalf("after step %d the regions are %v, and the pages %v", step, s.regions, model)
		}
	}
}
