//go:build linux && amd64

package supervisor

import (
	"bytes"
	"path"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recorder/internal/sources"
)

// paths follows a process's calls, to tell which files of code it has opened. /proc cannot say where a
// relative path led: by the time that the ring is read, the process has moved on or ended.
type paths struct {
	folder  string               // the working one; empty if that is not known
	pending map[uint32]pathInUse // by thread, until its call returns

	// The child of a vfork counts as a thread, but has a working folder of its own.
	mover  uint32 // the thread that changed the folder last
	before string // it did
}

type pathInUse struct {
	path    string // absolute, or empty if that is not known
	entered bool   // it is to become the working folder
}

// enter is told of a call and its path, which ends in a zero.
func (p *paths) enter(thread, call uint32, args *[6]uint64, name []byte) {
	folder, flags := p.folder, args[1]
	switch call {
	case unix.SYS_CHDIR, unix.SYS_FCHDIR, unix.SYS_OPEN:
	case unix.SYS_OPENAT:
		if flags = args[2]; int32(args[0]) != unix.AT_FDCWD {
			folder = ""
		}
	default:
		return
	}
	name, _, _ = bytes.Cut(name, []byte{0})
	use := pathInUse{entered: call == unix.SYS_CHDIR || call == unix.SYS_FCHDIR}
	if !use.entered && (flags&(unix.O_ACCMODE|unix.O_PATH) != unix.O_RDONLY || !sources.MayBeCode(name)) {
		return
	}
	switch {
	case len(name) == 0 || len(name) >= unix.PathMax:
	case name[0] == '/':
		use.path = string(name)
	case path.IsAbs(folder) && len(folder)+len(name) < unix.PathMax:
		use.path = folder + "/" + string(name) // not cleaned, as ".." may follow a link
	}
	if p.pending == nil || len(p.pending) == maxThreads {
		p.pending = map[uint32]pathInUse{}
	}
	p.pending[thread] = use
}

// leave returns the file, if any, that a thread's call has opened.
func (p *paths) leave(thread uint32, result int64) (opened string) {
	use, ok := p.pending[thread]
	switch delete(p.pending, thread); {
	case !ok || result < 0:
	case !use.entered:
		return use.path
	case thread == p.mover:
		p.folder = use.path
	default:
		p.folder, p.before, p.mover = use.path, p.folder, thread
	}
	return ""
}

// spawn returns the working folder of a child that begins in a thread's call.
func (p *paths) spawn(thread, call uint32) (folder string) {
	if folder = p.folder; thread == p.mover && (call == unix.SYS_EXECVE || call == unix.SYS_EXECVEAT) {
		p.folder, p.mover = p.before, 0
	}
	return folder
}
