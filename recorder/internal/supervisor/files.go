//go:build linux && amd64

package supervisor

import (
	"crypto/sha256"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/internal/memfile"
	"github.com/reprise-faas/reprise/recorder/internal/analyst"
	"github.com/reprise-faas/reprise/recorder/internal/filecache"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
)

const (
	maxFileSize = 2 << 30
	// A file that changed more recently than this could change again with the same time stamps.
	settlingTime = 2 * time.Second
	// smallFileSize is up to where a file is stored whole for one read, and waits its turn in memory.
	smallFileSize = 8 << 20
	// A larger one is stored once this part of it has been read.
	worthwhileShare = 8
	// maxVersions bounds the digests that are remembered.
	maxVersions = 1 << 14
)

// files identifies the files that guests map or read, has them stored, and hands out their plans. It
// is safe for concurrent use.
type files struct {
	*shelf
	tree    *Tree
	cache   *filecache.Cache
	lessons *lessons
	started time.Time
	view    viewpoint

	analystArgs []string
	paused      atomic.Bool // so only code is stored, which has to be rewritten even then

	mu      sync.Mutex
	known   map[filecache.Digest]*knownFile
	digests map[filecache.Version]filecache.Digest
}

type knownFile struct {
	path    []byte
	analyst *analyst.Analyst
	asker   atomic.Int64             // a process that has it mapped
	sources atomic.Pointer[[]string] // that it names, once it is planned

	mu    sync.Mutex
	reply *stub.Reply // once it is planned
}

func newFiles(tree *Tree, c *Config) *files {
	cache := filecache.New(c.CacheDir)
	return &files{
		shelf: newShelf(tree.ringDoorbell), tree: tree, cache: cache, lessons: newLessons(tree, cache, c.Version),
		started: c.Started, analystArgs: c.AnalystArgs,
		known:   map[filecache.Digest]*knownFile{},
		digests: map[filecache.Version]filecache.Digest{},
	}
}

// examine hashes a file, and passes it to use.
func (fs *files) examine(f *os.File, use func(*guestFile, *knownFile) stub.Reply) stub.Reply {
	version, st, err := versionOf(f)
	if err == nil && version.Size > maxFileSize {
		return stub.Reply{Refusal: stub.GapLargeFile}
	}
	g := &guestFile{
		file: f, version: version, public: st.Mode&unix.S_IROTH != 0,
		settled: time.Since(time.Unix(0, version.Changed)) > settlingTime,
	}
	if err != nil || fs.hash(g) != nil {
		return stub.Reply{Refusal: stub.GapUnreadableFile}
	}
	k := fs.meet(g)
	k.mu.Lock()
	defer k.mu.Unlock()
	return use(g, k)
}

// identify answers a guest that has mapped f.
func (fs *files) identify(f *os.File) stub.Reply {
	return fs.examine(f, func(g *guestFile, k *knownFile) stub.Reply {
		if k.reply == nil && fs.paused.Load() && !g.isProgram() {
			return stub.Reply{Refusal: stub.GapPaused}
		}
		if k.reply == nil {
			plan, refusal := fs.prepare(g)
			if refusal != stub.GapNone {
				return stub.Reply{Refusal: refusal}
			}
			reply := fs.tree.publishPlan(plan.Sites)
			k.sources.Store(&plan.Sources)
			reply.Digest, k.reply = g.digest, &reply
		}
		return *k.reply
	})
}

// identifyRead answers a guest that has read some bytes of f, and would rather refer to it.
func (fs *files) identifyRead(f *os.File, read int64) stub.Reply {
	version, _, _ := versionOf(f)
	_, worthwhile := fs.knownDigest(version)
	if version.Changed < fs.started.UnixNano() {
		worthwhile = worthwhile || version.Size <= max(smallFileSize, read*worthwhileShare)
	} else { // it may well change again, and each version would stay for as long as the recording
		worthwhile = worthwhile || read > version.Size
	}
	if !worthwhile {
		return stub.Reply{Refusal: stub.GapLargeFile}
	}
	return fs.examine(f, func(g *guestFile, _ *knownFile) stub.Reply {
		return stub.Reply{Digest: g.digest, Refusal: fs.store(g)}
	})
}

func (fs *files) knownDigest(v filecache.Version) (filecache.Digest, bool) {
	fs.mu.Lock()
	digest, ok := fs.digests[v]
	fs.mu.Unlock()
	if ok {
		return digest, true
	}
	return fs.cache.Digest(v)
}

func (fs *files) hash(g *guestFile) error {
	var ok bool
	if g.digest, ok = fs.knownDigest(g.version); !ok {
		hash := sha256.New()
		if _, err := io.Copy(hash, g.content()); err != nil {
			return err
		}
		if hash.Sum(g.digest[:0]); g.settled && g.isProgram() && fs.isCommon(g) {
			fs.cache.NoteDigest(g.version, g.digest)
		}
	}
	if g.settled {
		fs.mu.Lock()
		defer fs.mu.Unlock()
		if len(fs.digests) == maxVersions {
			clear(fs.digests)
		}
		fs.digests[g.version] = g.digest
	}
	return nil
}

// isCommon tells a file of the image from one that a call may have left, and that is erased with it.
func (fs *files) isCommon(g *guestFile) bool {
	return g.version.Changed < fs.started.UnixNano() && (g.public || g.isProgram())
}

func (fs *files) meet(g *guestFile) *knownFile {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.known[g.digest] == nil {
		path, _ := os.Readlink(memfile.Path(g.file)) // only a label
		version := g.version
		k := &knownFile{path: []byte(path)}
		k.analyst = analyst.New(fs.analystArgs, func() (*os.File, error) { return fs.reopen(path, version, int(k.asker.Load())) })
		fs.known[g.digest] = k
	}
	return fs.known[g.digest]
}

func (fs *files) lookUp(digest filecache.Digest) *knownFile {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.known[digest]
}

// find reports whether a file is stored or on its way, and where it was first seen, if that is known.
func (fs *files) find(digest filecache.Digest) (path []byte, stored bool) {
	if k := fs.lookUp(digest); k != nil {
		path = k.path
	}
	return path, fs.has(digest)
}

func (fs *files) sourceNames(digest filecache.Digest) []string {
	if k := fs.lookUp(digest); k != nil && k.sources.Load() != nil {
		return *k.sources.Load()
	}
	return nil
}

// prepare returns a file's plan, and sees to it that the file gets into the recording.
func (fs *files) prepare(g *guestFile) (plan filecache.Plan, refusal uint32) {
	if !g.isProgram() {
		return plan, fs.store(g)
	}
	plan, packed, err := fs.cache.Open(g.digest)
	if err != nil {
		var planning sync.WaitGroup
		var planErr error
		planning.Go(func() { plan, planErr = fs.analyse(g) })
		// The cache is not sealed, and erasing a call does not reach it.
		cached := fs.isCommon(g) && fs.cache.PutFile(g.digest, g.pack) == nil
		if planning.Wait(); planErr != nil {
			return plan, stub.GapCannotPatch
		}
		if cached && fs.cache.PutPlan(g.digest, plan) == nil {
			_, packed, _ = fs.cache.Open(g.digest)
		}
	}
	if packed == nil {
		return plan, fs.store(g)
	}
	fs.addLater(g.digest, fs.isCommon(g), packed)
	return plan, stub.GapNone
}

func (fs *files) store(g *guestFile) (refusal uint32) {
	var err error
	switch {
	case fs.has(g.digest):
	case g.version.Size <= smallFileSize && fs.hasRoom():
		err = fs.packAndAddLater(g.digest, fs.isCommon(g), g.pack)
	default:
		err = fs.add(g.digest, fs.isCommon(g), g.pack)
	}
	if err != nil {
		return stub.GapNoAnswer
	}
	return stub.GapNone
}

// keep stores a file of the supervisor's own, and returns its name.
func (fs *files) keep(content []byte) (string, error) {
	digest := sha256.Sum256(content)
	if fs.has(digest) {
		return string(digest[:]), nil
	}
	return string(digest[:]), fs.packAndAddLater(digest, false, func(w io.Writer) error { return frames.Pack(w, content) })
}

func (fs *files) close() {
	for _, k := range fs.known {
		k.analyst.Rest()
	}
	fs.lessons.close()
	fs.view.close()
	fs.cache.Trim()
}
