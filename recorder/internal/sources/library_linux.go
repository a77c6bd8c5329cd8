package sources

import (
	"crypto/sha256"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/recording"
)

// A Store takes over the content of an archive. A common one may be kept once for several recordings.
type Store func(digest [sha256.Size]byte, content *os.File, common bool)

// A Library has the source files of one recording. It keeps none of their text in memory.
type Library struct {
	started  time.Time
	store    Store
	progress func()

	known       map[string]*entry
	filling     map[bool]*Archive // by whether it is common
	archives    uint64
	files, size int
}

// An entry is the latest version of a path that was stored.
type entry struct {
	version  version
	archives Archives // with it, and with the files that it names
}

type version struct {
	device, inode     uint64
	size              int64
	modified, changed unix.Timespec
}

// NewLibrary returns that of a recording which started at some time. It calls progress for each file that it
// reads, as many on a cold disk take long.
func NewLibrary(started time.Time, store Store, progress func()) *Library {
	return &Library{started: started, store: store, progress: progress, known: map[string]*entry{}, filling: map[bool]*Archive{}}
}

// AddLoaded returns the archives with a file that Behind has named, and with its source map. A file
// that was written after the guest loaded it is not what ran, and is left out.
func (l *Library) AddLoaded(root *Root, file string, loaded time.Time) Archives {
	return l.add(root, file, file, loaded, func(text []byte) (Archives, bool) {
		if !hasEnding(file, scriptEndings) {
			return nil, true
		}
		mapFile, inline := findMap(file, text)
		if mapFile == "" {
			archives, _ := l.addOriginals(root, file, inline, loaded)
			return archives, true
		}
		return l.add(root, mapFile, mapFile, loaded, func(text []byte) (Archives, bool) {
			return l.addOriginals(root, mapFile, text, loaded)
		}), true
	})
}

func (l *Library) addOriginals(root *Root, mapFile string, text []byte, loaded time.Time) (archives Archives, isMap bool) {
	paths, isMap := originals(mapFile, text)
	for _, original := range paths {
		archives = archives.With(l.add(root, original, original, loaded, nil)...)
	}
	return archives, isMap
}

// AddCompiled returns the archives with those files that exist, of the ones that OfProgram has picked.
func (l *Library) AddCompiled(root *Root, names []string) (archives Archives) {
	now := time.Now()
	for _, name := range names {
		file := name
		if !path.IsAbs(name) {
			file = path.Join(faas.GoSourceFolder, name)
		}
		archives = archives.With(l.add(root, name, file, now, nil)...)
	}
	return archives
}

// add stores a file under a name, unless that version is stored. follow, if not nil, adds the files that
// the text names, and says whether the text is wanted.
func (l *Library) add(root *Root, name, file string, loaded time.Time, follow func(text []byte) (Archives, bool)) Archives {
	p, err := root.find(file)
	if err != nil {
		return nil
	}
	defer p.Close()
	name = path.Clean(name)
	known, v := l.known[name], version{p.Dev, p.Ino, p.Size, p.Mtim, p.Ctim}
	if known != nil && known.version == v {
		return known.archives
	}
	// Either time alone may be later for another reason: a chmod, or another machine's clock.
	isRewritten := min(p.Mtim.Nano(), p.Ctim.Nano()) > loaded.UnixNano()
	isNew := p.Ctim.Nano() >= l.started.UnixNano()
	head := recording.AppendTextHead(nil, name, int(p.Size))
	if isRewritten || p.Size > recording.MaxTextSize || !l.hasRoom(len(head)+int(p.Size), isNew) {
		return nil
	}
	text, err := root.read(p)
	if l.progress(); err != nil {
		return nil
	}
	// Its room is taken first, so that what it names cannot crowd it out.
	l.files, l.size = l.files+1, l.size+len(head)+len(text)
	e, wanted := &entry{version: v}, true
	if l.known[name] = e; follow != nil {
		e.archives, wanted = follow(text)
	}
	if wanted {
		a := l.archiveFor(!isNew && p.Mode&unix.S_IROTH != 0, isNew || known != nil)
		a.write(head)
		a.write(text)
		if e.archives = e.archives.With(a); isNew {
			l.Seal(a)
		}
	}
	return e.archives
}

// hasRoom keeps half for the files that were there at the start, as a program may write new ones for ever.
func (l *Library) hasRoom(size int, isNew bool) bool {
	share := 1
	if isNew {
		share = 2
	}
	return l.files < recording.MaxTexts/share && l.size+size <= recording.MaxTextsSize/share
}

// archiveFor begins another if fresh is set: for a later version, which has to outrank the earlier, and for
// a file that a call may have written, which has to be erased with that call.
func (l *Library) archiveFor(common, fresh bool) *Archive {
	a := l.filling[common]
	if a != nil && fresh {
		l.Seal(a)
	}
	if a == nil || a.IsSealed() {
		l.archives++
		a = newArchive(l.archives, common)
		l.filling[common] = a
	}
	return a
}

// Seal has an archive stored, and returns its name as a File source. That is empty if it has failed.
func (l *Library) Seal(a *Archive) string {
	switch {
	case a.IsSealed():
	case a.err != nil:
		_ = a.content.Close()
	default:
		a.name = string(a.hash.Sum(nil))
		l.store([sha256.Size]byte([]byte(a.name)), a.content, a.common)
	}
	a.content, a.hash = nil, nil
	return a.name
}
