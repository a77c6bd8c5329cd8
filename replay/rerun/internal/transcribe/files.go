//go:build linux && amd64

package transcribe

import (
	"maps"
	"path"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/wiretap"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

// maxFiles bounds what is kept of the files of one window, in bytes.
const maxFiles = 64 << 20

// code matches the files that a changed program brings itself.
var code = regexp.MustCompile(`^/(usr|lib|lib64|bin|opt|etc/ssl)/|/(node_modules|site-packages|dist-packages)/|\.(pyc?|pth|cfg|[cm]?js|so|so\..*|node|cache)$|/package\.json$`)

// files are those that one window has opened.
type files struct {
	reads  []*content
	writes map[string]*content
	size   int
}

type content struct {
	script.File
	owner *files
	whole bool
}

// A descriptor is an open file.
type descriptor struct {
	path    string
	offset  int64
	appends bool
	reading []*content
	writing []*content
}

func (c *content) put(offset int64, b []byte) {
	end := offset + int64(len(b))
	if c.Unknown = c.Unknown || offset < 0 || end > script.MaxFile || c.owner.size > maxFiles; c.Unknown {
		c.owner.size, c.Content = c.owner.size-len(c.Content), nil
		return
	}
	if more := int(end) - len(c.Content); more > 0 {
		c.owner.size, c.Content = c.owner.size+more, append(c.Content, make([]byte, more)...)
	}
	copy(c.Content[offset:], b)
}

func (f *files) whole() (whole []script.File) {
	for _, c := range f.reads {
		if !c.Unknown && (c.whole || script.IsLive(c.Path) && len(c.Content) > 0) {
			whole = append(whole, c.File)
		}
	}
	return whole
}

func (f *files) written() (written []script.File) {
	for _, name := range slices.Sorted(maps.Keys(f.writes)) {
		if script.IsOutput(name) {
			written = append(written, script.File{Path: name, Content: f.writes[name].Content, Unknown: f.writes[name].Unknown})
		}
	}
	return written
}

// pathAt reads a path that a system call was given.
func (l *listener) pathAt(folder, addr uint64) string {
	name := l.guest.CString(addr)
	if d := l.files[int32(folder)]; d != nil && !path.IsAbs(name) {
		return path.Join(d.path, name)
	}
	return path.Clean(name)
}

// file follows what a system call does to files.
func (l *listener) file(call *wiretap.Syscall) {
	const here = 1<<32 + unix.AT_FDCWD
	a, d := call.Args, l.files[int32(call.Args[0])]
	if call.Number == unix.SYS_CLOSE {
		delete(l.files, int32(a[0]))
	}
	if call.Result < 0 || len(l.windows) == 0 {
		return
	}
	switch call.Number {
	case unix.SYS_OPEN:
		l.opened(int32(call.Result), l.pathAt(here, a[0]), int(a[1]))
	case unix.SYS_OPENAT:
		l.opened(int32(call.Result), l.pathAt(a[0], a[1]), int(a[2]))
	case unix.SYS_UNLINK:
		l.moved(l.pathAt(here, a[0]), "")
	case unix.SYS_UNLINKAT:
		l.moved(l.pathAt(a[0], a[1]), "")
	case unix.SYS_RENAME:
		l.moved(l.pathAt(here, a[0]), l.pathAt(here, a[1]))
	case unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2:
		l.moved(l.pathAt(a[0], a[1]), l.pathAt(a[2], a[3]))
	case unix.SYS_COPY_FILE_RANGE, unix.SYS_SPLICE:
		d = l.files[int32(a[2])]
	}
	if d != nil {
		l.used(d, call)
	}
}

func (l *listener) opened(fd int32, name string, flags int) {
	d := &descriptor{path: name, appends: flags&unix.O_APPEND != 0}
	l.files[fd] = d
	l.each(func(w *window) {
		f := w.files
		c := f.writes[name]
		switch {
		case flags&unix.O_DIRECTORY != 0: // which O_TMPFILE includes
		case flags&unix.O_ACCMODE == unix.O_RDONLY:
			if c == nil && (script.IsLive(name) || path.IsAbs(name) && !code.MatchString(name)) {
				c = &content{File: script.File{Path: name}, owner: f}
				f.reads, d.reading = append(f.reads, c), append(d.reading, c)
			}
		case c == nil && flags&script.Writes == 0: // changed in place, as by a database
		default:
			if c == nil || flags&unix.O_TRUNC != 0 {
				if c = (&content{owner: f}); f.writes == nil {
					f.writes = map[string]*content{}
				}
				f.writes[name] = c
			}
			d.writing = append(d.writing, c)
		}
	})
}

// moved takes a file that was renamed, or removed if it has no new name.
func (l *listener) moved(from, to string) {
	l.each(func(w *window) {
		if c := w.files.writes[from]; c != nil {
			if delete(w.files.writes, from); to != "" {
				w.files.writes[to] = c
			}
		}
	})
}

func (l *listener) used(d *descriptor, call *wiretap.Syscall) {
	offset := &d.offset
	switch call.Number {
	case unix.SYS_LSEEK:
		d.offset = call.Result
	case unix.SYS_PREAD64:
		offset = new(int64(call.Args[3]))
		fallthrough
	case unix.SYS_READ:
		for _, c := range d.reading {
			// It is whole after a short read, or after one of just the size that it was found to have.
			c.Unknown = c.Unknown || *offset > int64(len(c.Content)) || call.Result > script.MaxFile
			if c.whole = uint64(call.Result) < call.Args[2] || *offset == 0 && call.Result%512 != 0; !c.Unknown {
				c.put(*offset, l.guest.Bytes(call.Args[1], int(call.Result)))
			}
		}
		*offset += call.Result
	case unix.SYS_PWRITE64, unix.SYS_PWRITEV:
		offset = new(int64(call.Args[3]))
		fallthrough
	case unix.SYS_WRITE, unix.SYS_WRITEV:
		for _, f := range l.event.Effects {
			if f.Op != recording.Sent {
				continue
			}
			for _, c := range d.writing {
				if d.appends {
					*offset = int64(len(c.Content))
				}
				if c.Unknown = c.Unknown || f.Size > script.MaxFile; !c.Unknown {
					c.put(*offset, l.guest.Bytes(f.Addr, int(f.Size)))
				}
			}
			*offset += int64(f.Size)
		}
	case unix.SYS_SENDFILE, unix.SYS_COPY_FILE_RANGE, unix.SYS_SPLICE, unix.SYS_FTRUNCATE, unix.SYS_FALLOCATE, unix.SYS_DUP, unix.SYS_DUP2, unix.SYS_DUP3:
		for _, c := range d.writing {
			c.Unknown = true
		}
	}
}
