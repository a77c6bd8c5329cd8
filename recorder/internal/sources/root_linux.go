package sources

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/memfile"
)

var errForbidden = errors.New("the guest may not read the file")

// A Root is the files as some guests see them. The zero Root is this process's own view.
type Root struct {
	container   *os.File // its root folder, which outlasts the process that it was taken from
	user, group uint32
}

// OpenRoot returns the view of a process in a container, which runs as a user and a group.
func OpenRoot(pid int, user, group uint32) (*Root, error) {
	container, err := os.OpenFile(fmt.Sprintf("/proc/%d/root", pid), unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	return &Root{container, user, group}, nil
}

// Close lets go of the container's files.
func (r *Root) Close() {
	if r.container != nil {
		_ = r.container.Close()
	}
}

// A place is a file that has been found and not opened, since opening a FIFO or a device does something.
type place struct {
	*os.File
	unix.Stat_t
}

func (r *Root) find(name string) (_ *place, err error) {
	const flags = unix.O_PATH | unix.O_CLOEXEC
	var fd int
	if r.container == nil {
		fd, err = unix.Open(name, flags, 0)
	} else {
		fd, err = unix.Openat2(int(r.container.Fd()), name, &unix.OpenHow{Flags: flags, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS})
	}
	if err != nil {
		return nil, err
	}
	p := &place{File: os.NewFile(uintptr(fd), name)}
	if err := unix.Fstat(fd, &p.Stat_t); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// read returns the content of a regular file.
func (r *Root) read(p *place) ([]byte, error) {
	if p.Mode&unix.S_IFMT != unix.S_IFREG || r.container != nil && !r.mayRead(p) {
		return nil, errForbidden
	}
	f, err := os.OpenFile(memfile.Path(p.File), os.O_RDONLY|unix.O_NONBLOCK, 0) // a lease would make it wait
	if err != nil {
		return nil, err
	}
	defer f.Close()
	// Files in /proc and /sys may tell this process more than the guest. None has the size that it claims.
	text := make([]byte, p.Size)
	_, err = io.ReadFull(f, text)
	return text, err
}

// mayRead goes by the modes of a file and of the folders above it, wherever links have led.
func (r *Root) mayRead(p *place) bool {
	top, topErr := os.Readlink(memfile.Path(r.container))
	name, err := os.Readlink(memfile.Path(p.File))
	if topErr != nil || err != nil || !r.grants(p, unix.S_IROTH) {
		return false
	}
	for name = path.Join("/", strings.TrimPrefix(name, top)); name != "/"; {
		name = path.Dir(name)
		folder, err := r.find(name)
		if err != nil || folder.Close() != nil || !r.grants(folder, unix.S_IXOTH) {
			return false
		}
	}
	return true
}

// grants takes a permission as its bit for others.
func (r *Root) grants(p *place, permission uint32) bool {
	switch {
	case p.Uid == r.user:
		permission <<= 6
	case p.Gid == r.group:
		permission <<= 3
	}
	return p.Mode&permission != 0
}
