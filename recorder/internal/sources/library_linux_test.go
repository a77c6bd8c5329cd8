package sources

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
)

// A shelf is a Library whose container is a folder, and whose guest owns nothing there.
type shelf struct {
	*Library
	t      *testing.T
	dir    string
	root   *Root
	stored map[string][]byte
	common map[string]bool
}

var (
	later   = time.Now().Add(time.Hour)
	earlier = time.Now().Add(-time.Hour)
)

func newShelf(t *testing.T, started time.Time) *shelf {
	s := &shelf{t: t, dir: filepath.Join(t.TempDir(), "root"), stored: map[string][]byte{}, common: map[string]bool{}}
	s.must(os.Mkdir(s.dir, 0o755))
	container, err := os.Open(s.dir)
	s.must(err)
	s.root = &Root{container, uint32(os.Getuid() + 1), uint32(os.Getgid() + 1)}
	t.Cleanup(s.root.Close)
	s.Library = NewLibrary(started, func(digest [sha256.Size]byte, content *os.File, common bool) {
		defer content.Close()
		s.common[string(digest[:])] = common
		s.stored[string(digest[:])], err = io.ReadAll(io.NewSectionReader(content, 0, recording.MaxTextsSize))
		s.must(err)
	}, func() {})
	return s
}

func (s *shelf) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *shelf) write(name, text string, mode os.FileMode) {
	s.must(os.MkdirAll(filepath.Dir(s.dir+name), 0o755))
	s.must(os.WriteFile(s.dir+name, []byte(text), mode))
}

func (s *shelf) load(names ...string) (archives Archives) {
	for _, name := range names {
		archives = archives.With(s.AddLoaded(s.root, name, later)...)
	}
	return archives
}

func (s *shelf) texts(archives Archives) map[string][]byte {
	texts := map[string][]byte{}
	for _, a := range archives {
		s.must(recording.ReadTexts(texts, s.stored[s.Seal(a)]))
	}
	return texts
}

func TestOnlyWhatTheGuestCouldReadIsTaken(t *testing.T) {
	s := newShelf(t, later)
	s.write("/public.py", "public", 0o644)
	s.write("/private.py", "private", 0o640)
	s.write("/closed/inner.py", "inner", 0o644)
	s.write("/../outside.py", "outside", 0o644)
	s.write("/huge.py", string(make([]byte, recording.MaxTextSize+1)), 0o644)
	s.write("/folder.py/file", "", 0o644)
	s.write("/key.js", "//# sourceMappingURL=key.json", 0o644)
	s.write("/key.json", `{"key": "secret"}`, 0o644)
	s.must(os.Chmod(s.dir+"/closed", 0o750))
	s.must(unix.Mkfifo(s.dir+"/fifo.py", 0o644))
	links := map[string]string{"/linked.py": "/public.py", "/up.py": "../outside.py", "/host.py": s.dir + "/../outside.py", "/into.py": "closed/inner.py"}
	for name, target := range links {
		s.must(os.Symlink(target, s.dir+name))
	}
	names := append(slices.Collect(maps.Keys(links)),
		"/public.py", "/private.py", "/closed/inner.py", "/../outside.py", "/huge.py", "/folder.py", "/fifo.py", "/key.js")
	if got := slices.Sorted(maps.Keys(s.texts(s.load(names...)))); !slices.Equal(got, []string{"/key.js", "/linked.py", "/public.py"}) {
		t.Errorf("got %q", got)
	}

	s.root.user = uint32(os.Getuid())
	owned := s.load("/private.py")
	if got := s.texts(owned); string(got["/private.py"]) != "private" || s.common[s.Seal(owned[0])] {
		t.Errorf("its owner gets %q, in the archives %v", got, s.common)
	}
}

func TestProcessesShareAnArchiveUntilAFileChanges(t *testing.T) {
	s := newShelf(t, later)
	s.write("/a.py", "a", 0o644)
	s.write("/b.py", "b", 0o644)
	first := s.load("/a.py", "/b.py")
	if s.texts(first); len(first) != 1 || !s.common[s.Seal(first[0])] || !slices.Equal(s.load("/b.py", "/./a.py"), first) {
		t.Fatalf("the archives are %q", s.stored)
	}
	s.write("/a.py", "changed", 0o644)
	if got := s.AddLoaded(s.root, "/a.py", earlier); len(got) > 0 {
		t.Errorf("a file that was written after it was loaded gives %q", s.texts(got))
	}
	if second := s.load("/a.py"); string(s.texts(second)["/a.py"]) != "changed" || second[0].Rank <= first[0].Rank {
		t.Errorf("got %q, of rank %d", s.texts(second), second[0].Rank)
	}
}

// Erasing a call destroys the files that are not common, and that only its events name.
func TestNewFilesAreKeptApart(t *testing.T) {
	s := newShelf(t, earlier)
	s.write("/a.py", "a", 0o644)
	s.write("/b.py", "b", 0o644)
	if s.texts(s.load("/a.py", "/b.py")); !slices.Equal(slices.Collect(maps.Values(s.common)), []bool{false, false}) {
		t.Errorf("the archives are %v", s.common)
	}
}

func TestLimits(t *testing.T) {
	for name, c := range map[string]struct {
		started           time.Time
		files, size, want int
	}{
		"count":     {later, recording.MaxTexts + 1, 1, recording.MaxTexts},
		"size":      {later, 9, recording.MaxTextSize, 7},
		"new files": {earlier, 5, recording.MaxTextSize, 3},
	} {
		s := newShelf(t, c.started)
		s.write("/file", string(make([]byte, c.size)), 0o644)
		var names []string
		for i := range c.files {
			names = append(names, fmt.Sprintf("/%d.py", i))
			s.must(os.Link(s.dir+"/file", s.dir+names[i]))
		}
		if got := len(s.texts(s.load(names...))); got != c.want {
			t.Errorf("%s: %d files are stored, want %d", name, got, c.want)
		}
	}
}
