// Package filecache keeps what is worked out once for each file that a guest maps: its digest, the
// sites to rewrite in it, and its content as a recording stores it.
//
//	versions/KEY    a link to the digest of the file with this device, inode, size and times
//	plans/DIGEST.N  the size and time of the packed file, then its sites and sources, as found by analysis N
//	files/DIGEST    the packed file
//	journals/KEY.N  the sites that one function's servers have patched
//	journals/KEY.list  the source files that they load before they serve
//
// It is only a cache. Whatever is missing, cut short or overwritten is worked out again, and a cache that cannot
// be written is done without.
package filecache

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/recorder/internal/sites"
)

// maxSize is the size to which Trim reduces the packed files.
const maxSize = 2 << 30

// A Digest is the SHA-256 of a file.
type Digest = [sha256.Size]byte

// A Version tells one state of a file from another, without reading it.
type Version struct {
	Device, Inode     uint64
	Size              int64
	Modified, Changed int64 // in nanoseconds
}

// A Cache is a folder. It is safe for concurrent use, by several processes too.
type Cache struct {
	dir   string // empty if there is no cache
	grown atomic.Bool
}

// New returns the cache in dir, which may be empty for none.
func New(dir string) *Cache {
	for _, name := range []string{"versions", "plans", "files", "journals"} {
		if dir == "" || os.MkdirAll(filepath.Join(dir, name), 0o700) != nil {
			return &Cache{}
		}
	}
	return &Cache{dir: dir}
}

var errNoCache = errors.New("there is no cache")

func (c *Cache) versionPath(v Version) string {
	return filepath.Join(c.dir, "versions", fmt.Sprintf("%x-%x-%x-%x-%x", v.Device, v.Inode, v.Size, v.Modified, v.Changed))
}

func (c *Cache) planPath(d Digest) string {
	return filepath.Join(c.dir, "plans", fmt.Sprintf("%x.%d", d, sites.Version))
}

func (c *Cache) filePath(d Digest) string {
	return filepath.Join(c.dir, "files", hex.EncodeToString(d[:]))
}

// Digest returns the digest that was noted for a version.
func (c *Cache) Digest(v Version) (d Digest, ok bool) {
	if c.dir == "" {
		return d, false
	}
	target, _ := os.Readlink(c.versionPath(v))
	return parseDigest(filepath.Base(target))
}

func parseDigest(name string) (d Digest, ok bool) {
	b, err := hex.DecodeString(name)
	if err != nil || len(b) != len(d) {
		return d, false
	}
	return Digest(b), true
}

// NoteDigest remembers the digest of a version.
func (c *Cache) NoteDigest(v Version, d Digest) {
	if c.dir != "" {
		_ = os.Symlink(filepath.Join("..", "files", hex.EncodeToString(d[:])), c.versionPath(v))
	}
}

// A Plan is what the analysis of a file has found.
type Plan struct {
	Sites   []byte
	Sources []string
}

// Open returns a file's plan and its packed content.
func (c *Cache) Open(d Digest) (plan Plan, packed *os.File, err error) {
	if c.dir == "" {
		return plan, nil, errNoCache
	}
	content, err := unpack(c.planPath(d))
	if err != nil {
		return plan, nil, err
	}
	entry := bytes.NewBuffer(content)
	if packed, err = os.Open(c.filePath(d)); err != nil {
		return plan, nil, err
	}
	// A crash can leave a file short, since nothing here waits for the disk. Reading it all to verify
	// it would cost more than the rest of a short recording.
	info, err := packed.Stat()
	if err != nil || !bytes.Equal(entry.Next(stampSize), stamp(info)) {
		return plan, nil, errors.Join(frames.ErrCorrupt, packed.Close())
	}
	size, err := binary.ReadUvarint(entry)
	if err != nil || size > uint64(entry.Len()) {
		return plan, nil, errors.Join(frames.ErrCorrupt, packed.Close())
	}
	return Plan{Sites: entry.Next(int(size)), Sources: splitPaths(entry.Bytes())}, packed, nil
}

const stampSize = 16

func stamp(info fs.FileInfo) []byte {
	b := binary.LittleEndian.AppendUint64(nil, uint64(info.Size()))
	return binary.LittleEndian.AppendUint64(b, uint64(info.ModTime().UnixNano()))
}

// PutFile stores a file's content, as pack writes it.
func (c *Cache) PutFile(d Digest, pack func(io.Writer) error) error {
	c.grown.Store(true)
	return c.put(c.filePath(d), pack)
}

// PutPlan completes the entry that PutFile began.
func (c *Cache) PutPlan(d Digest, plan Plan) error {
	info, err := os.Stat(c.filePath(d))
	if err != nil {
		return err
	}
	entry := slices.Concat(binary.AppendUvarint(stamp(info), uint64(len(plan.Sites))), plan.Sites, joinPaths(plan.Sources))
	return c.put(c.planPath(d), func(w io.Writer) error { return frames.Pack(w, entry) })
}

func (c *Cache) put(path string, write func(io.Writer) error) error {
	if c.dir == "" {
		return errNoCache
	}
	f, err := os.CreateTemp(filepath.Dir(path), "part-")
	if err != nil {
		return err
	}
	if err := errors.Join(write(f), f.Close()); err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return os.Rename(f.Name(), path)
}

// Trim removes the oldest entries, if this process has grown the cache past its limit.
func (c *Cache) Trim() {
	if c.dir != "" && c.grown.Load() {
		c.trim(maxSize)
	}
}

func (c *Cache) trim(limit int64) {
	entries, _ := os.ReadDir(filepath.Join(c.dir, "files"))
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int {
		return cmp.Compare(b.ModTime().UnixNano(), a.ModTime().UnixNano())
	})
	for _, info := range files {
		if limit -= info.Size(); limit >= 0 {
			continue
		}
		_ = os.Remove(filepath.Join(c.dir, "files", info.Name()))
		if d, ok := parseDigest(info.Name()); ok {
			_ = os.Remove(c.planPath(d))
		}
	}
	if limit >= 0 {
		return
	}
	links, _ := filepath.Glob(filepath.Join(c.dir, "versions", "*"))
	for _, link := range links {
		if _, err := os.Stat(link); err != nil {
			_ = os.Remove(link)
		}
	}
}
