//go:build linux && amd64

package supervisor

import (
	"errors"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recorder/internal/filecache"
	"github.com/reprise-faas/reprise/recorder/internal/sites"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
)

const siteSize = int(unsafe.Sizeof(stub.Site{}))

// findSites returns a file's plan, as the stub reads it.
func findSites(content []byte) (plan []byte, err error) {
	found, err := sites.Find(content)
	if errors.Is(err, sites.ErrNotELF) {
		return nil, nil
	}
	for _, f := range found {
		s := stub.Site{
			Offset: uint32(f.Offset), Kind: uint8(f.Kind), Length: f.Length,
			Back: f.Detour.Back, Covers: f.Detour.Covers, Fixups: f.Detour.Fixups,
		}
		s.Size = uint8(copy(s.Code[:], f.Detour.Code))
		plan = append(plan, bytesOf(&s)...)
	}
	return plan, err
}

// publishPlan puts a plan where every guest can read it.
func (t *Tree) publishPlan(plan []byte) stub.Reply {
	area := t.front[stub.PlansOffset:]
	for {
		used := atomic.LoadUint32(&t.shared.Planned)
		if int(used)+len(plan) > len(area) {
			return stub.Reply{Refusal: stub.GapNoMemory}
		}
		if atomic.CompareAndSwapUint32(&t.shared.Planned, used, used+uint32(len(plan))) {
			copy(area[used:], plan)
			return stub.Reply{Plan: stub.PlansOffset + used, Sites: uint32(len(plan) / siteSize)}
		}
	}
}

// probePlanner is made when a guest first stalls in a file, and keeps it mapped from then on.
type probePlanner struct {
	tried   bool
	planner *sites.Planner // nil if the file is no longer at its path
}

func (fs *files) planProbes(digest filecache.Digest, offset uint64) (reply stub.Reply) {
	m := fs.lookUp(digest)
	if m == nil {
		return reply
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	err := readMapped(func() (err error) {
		if !m.plans.tried {
			m.plans.tried = true
			m.plans.planner, err = openPlanner(string(m.path), m.version)
		}
		if m.plans.planner == nil {
			return err
		}
		for _, p := range m.plans.planner.Probes(offset) {
			s := &reply.Probe[reply.Probes]
			*s = stub.Site{Offset: uint32(p.Offset), Length: p.First, Covers: p.Covers, Fixups: p.Fixups}
			s.Size = uint8(copy(s.Code[:], p.Code))
			reply.Probes++
		}
		return nil
	})
	if err != nil {
		return stub.Reply{}
	}
	return reply
}

func openPlanner(path string, wanted filecache.Version) (*sites.Planner, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if version, _, err := versionOf(f); err != nil || version != wanted {
		return nil, errors.Join(err, errors.New("the file has changed"))
	}
	content, err := unix.Mmap(int(f.Fd()), 0, int(wanted.Size), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return nil, err
	}
	return sites.NewPlanner(content)
}
