//go:build linux && amd64

package supervisor

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/reprise-faas/reprise/recorder/internal/filecache"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
)

const (
	// maxSharedProbes is low because each slows its loop, in every replica.
	maxSharedProbes = 32
	maxOffers       = 4096
)

// lessons passes on which sites a function's servers have patched: to this recording's guests through the
// tree, and to other replicas through a journal. A guest names only a place. The code of a patch is always
// a supervisor's, so one replica cannot put any into another. It is safe for concurrent use.
type lessons struct {
	tree *Tree

	mu      sync.Mutex
	journal *filecache.Journal // nil if there is none
	known   map[place]bool
	probes  int
	offers  map[place]stub.Site // the probes that guests have been given to choose from
}

type place struct {
	digest filecache.Digest
	offset uint32
}

func newLessons(tree *Tree, cache *filecache.Cache, version string) *lessons {
	l := &lessons{tree: tree, known: map[place]bool{}, offers: map[place]stub.Site{}}
	// A supervisor that has died may have left some.
	for _, left := range tree.lessons()[:min(atomic.LoadUint32(&tree.shared.Lessons), stub.MaxLessons)] {
		l.admit(&left)
	}
	if version != "" {
		l.journal, _ = cache.OpenJournal(version)
	}
	l.catchUp()
	return l
}

func (t *Tree) lessons() *[stub.MaxLessons]stub.Lesson {
	return (*[stub.MaxLessons]stub.Lesson)(unsafe.Pointer(&t.front[stub.LessonsOffset]))
}

func (l *lessons) offer(digest filecache.Digest, probes []stub.Site) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.offers) >= maxOffers {
		clear(l.offers)
	}
	for _, site := range probes {
		l.offers[place{digest, site.Offset}] = site
	}
}

// learn takes a guest's word that it has patched a place.
func (l *lessons) learn(p place, isProbe bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lesson, sound := stub.Lesson{Digest: p.digest, Site: stub.Site{Kind: stub.SiteSyscall, Offset: p.offset}}, true
	if isProbe {
		lesson.Site, sound = l.offers[p]
	}
	if sound && l.publish(&lesson) && l.journal != nil {
		var note [filecache.NoteSize]byte
		copy(note[:], bytesOf(&lesson))
		l.journal.Add(note)
	}
}

// catchUp publishes what other replicas have learned.
func (l *lessons) catchUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.journal == nil {
		return
	}
	for _, note := range l.journal.News() {
		var lesson stub.Lesson
		copy(bytesOf(&lesson), note[:])
		l.publish(&lesson)
	}
}

// admit reports whether a lesson is new, and there is room for it.
func (l *lessons) admit(lesson *stub.Lesson) bool {
	p, isProbe := place{lesson.Digest, lesson.Site.Offset}, lesson.Site.Kind == stub.SiteProbe
	if l.known[p] || len(l.known) == stub.MaxLessons || isProbe && l.probes == maxSharedProbes {
		return false
	}
	if l.known[p] = true; isProbe {
		l.probes++
	}
	return true
}

func (l *lessons) publish(lesson *stub.Lesson) bool {
	if !l.admit(lesson) {
		return false
	}
	l.tree.lessons()[len(l.known)-1] = *lesson
	atomic.StoreUint32(&l.tree.shared.Lessons, uint32(len(l.known)))
	return true
}

func (l *lessons) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.journal != nil {
		l.journal.Close()
		l.journal = nil
	}
}
