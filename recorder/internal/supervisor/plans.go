//go:build linux && amd64

package supervisor

import (
	"errors"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/memfile"
	"github.com/reprise-faas/reprise/recorder/internal/analyst"
	"github.com/reprise-faas/reprise/recorder/internal/filecache"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
)

const siteSize = int(unsafe.Sizeof(stub.Site{}))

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

func (fs *files) analyse(g *guestFile) (plan filecache.Plan, err error) {
	a := analyst.New(fs.analystArgs, func() (*os.File, error) {
		fd, err := unix.FcntlInt(g.file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		return os.NewFile(uintptr(fd), g.file.Name()), err
	})
	defer a.Rest()
	plan.Sites, plan.Sources, err = a.Survey()
	return plan, err
}

func (fs *files) planProbes(digest filecache.Digest, offset uint64, asker int) (reply stub.Reply) {
	if k := fs.lookUp(digest); k != nil {
		k.asker.Store(int64(asker))
		plan, _ := k.analyst.Probes(offset) // without probes a thread is still preempted
		reply.Probes = uint32(copy(bytesOf(&reply.Probe), plan) / siteSize)
		fs.lessons.offer(digest, reply.Probe[:reply.Probes])
	}
	return reply
}

// reopen opens a file at the path where it was first seen, if it is still there. A guest can put
// anything in its place, so that is looked at before it is opened.
func (fs *files) reopen(path string, wanted filecache.Version, asker int) (*os.File, error) {
	found, err := fs.tree.locate(path, asker)
	if err != nil {
		return nil, err
	}
	defer found.Close()
	if version, _, err := versionOf(found); err != nil || version != wanted {
		return nil, errors.Join(errors.New("the file has changed"), err)
	}
	return os.Open(memfile.Path(found))
}
