//go:build linux && amd64

package supervisor

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/internal/memfile"
	"github.com/reprise-faas/reprise/recorder/internal/filecache"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recording"
)

const (
	maxFileSize = 2 << 30
	// A file that changed more recently than this could change again with the same time stamps.
	settlingTime = 2 * time.Second
)

// files stores the files that guests map, and hands out their plans. It is safe for concurrent use.
type files struct {
	tree  *Tree
	cache *filecache.Cache
	store *recording.Writer // only for AddFile

	copying sync.WaitGroup

	mu      sync.Mutex
	known   map[filecache.Digest]*mappedFile
	digests map[filecache.Version]filecache.Digest
	failed  map[filecache.Digest]*os.File // packed, and still to be copied
	err     error                         // why, until it is reported
}

type mappedFile struct {
	path    []byte
	version filecache.Version

	mu    sync.Mutex
	reply *stub.Reply // once it is stored and planned
	plans probePlanner
}

func newFiles(tree *Tree, cache *filecache.Cache, store *recording.Writer) *files {
	return &files{
		tree: tree, cache: cache, store: store,
		known:   map[filecache.Digest]*mappedFile{},
		digests: map[filecache.Version]filecache.Digest{},
		failed:  map[filecache.Digest]*os.File{},
	}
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

// identify answers a guest that has mapped f. The guest waits, so it cannot change f meanwhile.
func (fs *files) identify(f *os.File) stub.Reply {
	version, st, err := versionOf(f)
	if err == nil && version.Size > maxFileSize {
		return stub.Reply{Refusal: stub.GapLargeFile}
	}
	var content []byte
	if err == nil && version.Size > 0 {
		content, err = unix.Mmap(int(f.Fd()), 0, int(version.Size), unix.PROT_READ, unix.MAP_PRIVATE)
		defer func() { _ = unix.Munmap(content) }()
	}
	settled := time.Since(time.Unix(0, version.Changed)) > settlingTime
	var digest filecache.Digest
	if err == nil {
		digest, err = fs.digest(version, settled, content)
	}
	if err != nil {
		return stub.Reply{Refusal: stub.GapUnreadableFile}
	}

	m := fs.meet(digest, version, f)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.reply == nil {
		// Other files may be secrets, or be gone in a moment, and are kept only in the recording.
		cacheable := settled && st.Mode&unix.S_IROTH != 0
		_ = readMapped(func() error {
			cacheable = cacheable || bytes.HasPrefix(content, []byte(elf.ELFMAG))
			return nil
		})
		plan, refusal := fs.prepare(digest, content, cacheable)
		if refusal != stub.GapNone {
			return stub.Reply{Refusal: refusal}
		}
		reply := fs.tree.publishPlan(plan)
		reply.Digest, m.reply = digest, &reply
		if settled && cacheable {
			fs.cache.NoteDigest(version, digest)
		}
	}
	return *m.reply
}

// readMapped runs a function that reads a mapped file, which someone may truncate under it.
func readMapped(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("reading a mapped file: %v", p)
		}
	}()
	return read()
}

func (fs *files) digest(v filecache.Version, settled bool, content []byte) (filecache.Digest, error) {
	fs.mu.Lock()
	digest, ok := fs.digests[v]
	fs.mu.Unlock()
	if !ok {
		digest, ok = fs.cache.Digest(v)
	}
	if !ok {
		if err := readMapped(func() error { digest = sha256.Sum256(content); return nil }); err != nil {
			return digest, err
		}
	}
	if settled {
		fs.mu.Lock()
		fs.digests[v] = digest
		fs.mu.Unlock()
	}
	return digest, nil
}

func (fs *files) meet(digest filecache.Digest, v filecache.Version, f *os.File) *mappedFile {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.known[digest] == nil {
		path, _ := os.Readlink(memfile.Path(f)) // only a label
		fs.known[digest] = &mappedFile{path: []byte(path), version: v}
	}
	return fs.known[digest]
}

func (fs *files) lookUp(digest filecache.Digest) *mappedFile {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.known[digest]
}

// path returns where the file with this digest was first seen, or nil.
func (fs *files) path(digest []byte) []byte {
	if m := fs.lookUp(filecache.Digest(digest)); m != nil {
		return m.path
	}
	return nil
}

// prepare returns a file's plan, and sees to it that the file gets into the recording.
func (fs *files) prepare(digest filecache.Digest, content []byte, cacheable bool) (plan []byte, refusal uint32) {
	plan, packed, err := fs.cache.Open(digest)
	if err == nil {
		fs.copyLater(digest, packed)
		return plan, stub.GapNone
	}
	pack := func(w io.Writer) error { return readMapped(func() error { return frames.Pack(w, content) }) }
	var planning sync.WaitGroup
	var planErr error
	planning.Go(func() { planErr = readMapped(func() (err error) { plan, err = findSites(content); return err }) })
	cached := cacheable && fs.cache.PutFile(digest, pack) == nil
	planning.Wait()
	if planErr != nil {
		return nil, stub.GapCannotPatch
	}
	if cached && fs.cache.PutPlan(digest, plan) == nil {
		if _, packed, err := fs.cache.Open(digest); err == nil {
			fs.copyLater(digest, packed)
			return plan, stub.GapNone
		}
	}
	if fs.store.AddFile(string(digest[:]), false, pack) != nil {
		return nil, stub.GapNoAnswer
	}
	return plan, stub.GapNone
}

// copyLater takes the copy off the guest's path. A link would be quicker, but then damage to one
// recording would reach the cache and every other.
func (fs *files) copyLater(digest filecache.Digest, packed *os.File) {
	fs.copying.Go(func() {
		if err := fs.copy(digest, packed); err != nil {
			fs.mu.Lock()
			fs.failed[digest], fs.err = packed, err
			fs.mu.Unlock()
			fs.tree.ringDoorbell()
		}
	})
}

func (fs *files) copy(digest filecache.Digest, packed *os.File) error {
	err := fs.store.AddFile(string(digest[:]), true, func(w io.Writer) error {
		_, err := packed.Seek(0, io.SeekStart)
		if err == nil {
			_, err = io.Copy(w, packed)
		}
		return err
	})
	if err != nil {
		return err
	}
	return packed.Close()
}

// failure returns the error of a copy that has failed since the last call.
func (fs *files) failure() error {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	err := fs.err
	fs.err = nil
	return err
}

// retry makes the copies that have failed.
func (fs *files) retry() error {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for digest, packed := range fs.failed {
		if err := fs.copy(digest, packed); err != nil {
			return err
		}
		delete(fs.failed, digest)
	}
	return nil
}

func (fs *files) wait() { fs.copying.Wait() }
