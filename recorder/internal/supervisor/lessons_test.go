//go:build linux && amd64

package supervisor

import (
	"slices"
	"testing"

	"github.com/reprise-faas/reprise/recorder/internal/filecache"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
)

func newPupil(t *testing.T, cache *filecache.Cache, version string) *lessons {
	tree, err := NewTree(false)
	if err != nil {
		t.Fatal(err)
	}
	l := newLessons(tree, cache, version)
	t.Cleanup(tree.Close)
	t.Cleanup(l.close)
	return l
}

func (l *lessons) published() []stub.Lesson { return l.tree.lessons()[:l.tree.shared.Lessons] }

func TestLessonsReachReplicasOfOneVersion(t *testing.T) {
	cache, file := filecache.New(t.TempDir()), filecache.Digest{1}
	teacher, running := newPupil(t, cache, "f 1"), newPupil(t, cache, "f 1")
	probe := stub.Site{Offset: 20, Covers: 5, Size: 1, Code: [stub.MaxDetourCode]uint8{0x90}}
	teacher.offer(file, []stub.Site{probe, {Offset: 30}})
	for range 2 {
		teacher.learn(place{file, 10}, false)
		teacher.learn(place{file, 20}, true)
		teacher.learn(place{file, 40}, true) // which was never offered
	}
	running.catchUp()
	teacher.catchUp()
	heir := newLessons(teacher.tree, cache, "f 1")
	defer heir.close()

	want := []stub.Lesson{{Digest: file, Site: stub.Site{Kind: stub.SiteSyscall, Offset: 10}}, {Digest: file, Site: probe}}
	for name, l := range map[string]*lessons{"running": running, "later": newPupil(t, cache, "f 1"), "heir": heir} {
		if got := l.published(); !slices.Equal(got, want) {
			t.Errorf("the %s supervisor has %v, want %v", name, got, want)
		}
	}
	if got := newPupil(t, cache, "f 2").published(); len(got) > 0 {
		t.Errorf("another version has %v", got)
	}
}

func TestLessonsAreBounded(t *testing.T) {
	l := newPupil(t, filecache.New(""), "f")
	for offset := range uint32(2 * maxSharedProbes) {
		l.offer(filecache.Digest{}, []stub.Site{{Offset: offset}})
		l.learn(place{offset: offset}, true)
	}
	if got := len(l.published()); got != maxSharedProbes {
		t.Errorf("%d probes are shared", got)
	}
	l.tree.shared.Lessons = 1 << 31 // as a guest may
	for offset := range uint32(2 * stub.MaxLessons) {
		l.learn(place{offset: offset}, false)
	}
	if got := len(l.published()); got != stub.MaxLessons {
		t.Errorf("%d lessons are shared", got)
	}
}
