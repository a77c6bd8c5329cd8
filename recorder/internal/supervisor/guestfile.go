//go:build linux && amd64

package supervisor

import (
	"crypto/sha256"
	"debug/elf"
	"errors"
	"io"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/recorder/internal/filecache"
)

// A guestFile is open in a guest that waits for an answer, and so cannot change it meanwhile.
type guestFile struct {
	file    *os.File
	version filecache.Version
	settled bool
	public  bool // anyone on the machine may read it
	digest  filecache.Digest
}

func versionOf(f *os.File) (filecache.Version, *unix.Stat_t, error) {
	st := new(unix.Stat_t)
	err := unix.Fstat(int(f.Fd()), st)
	if err == nil && st.Mode&unix.S_IFMT != unix.S_IFREG {
		err = errors.New("not a regular file")
	}
	return filecache.Version{
		Device: st.Dev, Inode: st.Ino, Size: st.Size, Modified: st.Mtim.Nano(), Changed: st.Ctim.Nano(),
	}, st, err
}

func (g *guestFile) isProgram() bool {
	var magic [len(elf.ELFMAG)]byte
	_, _ = io.ReadFull(g.content(), magic[:])
	return string(magic[:]) == elf.ELFMAG
}

// pack hashes again, since another process may have written the file meanwhile.
func (g *guestFile) pack(w io.Writer) error {
	hash := sha256.New()
	err := frames.PackFrom(w, io.TeeReader(g.content(), hash))
	if err == nil && filecache.Digest(hash.Sum(nil)) != g.digest {
		err = errors.New("the file changed while it was being stored")
	}
	return err
}

func (g *guestFile) content() io.Reader { return io.NewSectionReader(g, 0, g.version.Size) }

// ReadAt falls back on a mapping, since a descriptor for direct I/O takes only aligned reads.
func (g *guestFile) ReadAt(p []byte, offset int64) (n int, err error) {
	if n, err = g.file.ReadAt(p, offset); !errors.Is(err, unix.EINVAL) {
		return n, err
	}
	skip := int(offset % int64(os.Getpagesize()))
	mapped, err := unix.Mmap(int(g.file.Fd()), offset-int64(skip), skip+len(p), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return 0, err
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if err = unix.Munmap(mapped); recover() != nil {
			err = io.ErrUnexpectedEOF
		}
	}()
	return copy(p, mapped[skip:]), nil
}
