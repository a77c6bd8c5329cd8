//go:build linux && amd64

package supervisor

import (
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recorder/internal/sources"
)

// A view is where the guests' paths lead. A short process is gone before its ring is read, so in a container
// this is taken from the first that asks for anything.
type view struct {
	root   *sources.Root
	folder string // in which commands start; empty if that is not known
}

// viewpoint holds a view once there is one. It is safe for concurrent use.
type viewpoint struct{ atomic.Pointer[view] }

func (v *viewpoint) takeOwn() {
	folder, _ := unix.Getwd()
	v.Store(&view{new(sources.Root), folder})
}

func (v *viewpoint) takeFrom(peer unix.Ucred) {
	root, err := sources.OpenRoot(int(peer.Pid), peer.Uid, peer.Gid)
	if err != nil {
		return
	}
	folder, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", peer.Pid))
	if !v.CompareAndSwap(nil, &view{root, folder}) {
		root.Close()
	}
}

func (v *viewpoint) close() {
	if taken := v.Swap(nil); taken != nil {
		taken.root.Close()
	}
}
