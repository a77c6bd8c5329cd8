//go:build linux && amd64

package e2estore

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// A harm changes the bytes from start to end of a file's content.
type harm struct {
	name string
	do   func(content []byte, start, end int) []byte
}

var harms = []harm{
	{"a changed bit", func(b []byte, start, end int) []byte { b[start] ^= 1 << (end % 8); return b }},
	{"a zeroed range", func(b []byte, start, end int) []byte { clear(b[start:end]); return b }},
	{"a dropped range", func(b []byte, start, end int) []byte { return slices.Delete(b, start, end) }},
	{"a dropped end", func(b []byte, start, _ int) []byte { return b[:start] }},
	{"a repeated range", func(b []byte, start, end int) []byte { return slices.Concat(b[:end], b[start:]) }},
	{"a moved range", func(b []byte, start, end int) []byte { return slices.Concat(b[:start], b[end:], b[start:end]) }},
}

// spoil returns content that differs.
func (h harm) spoil(random *rand.Rand, content []byte) []byte {
	for {
		start := random.IntN(len(content))
		end := start + 1 + random.IntN(min(len(content)-start, 1<<random.IntN(16)))
		if spoiled := h.do(slices.Clone(content), start, end); !bytes.Equal(spoiled, content) {
			return spoiled
		}
	}
}

func TestVerifyCatchesDamage(t *testing.T) {
	t.Parallel()
	inBothStores(t, newSite, func(s *site) {
		f := s.record(goEcho, "--keyframe-every=200ms")
		l := startLoad(s, 2, 10*time.Millisecond, f.echo)
		l.await(150)
		l.stop()
		f.stopClean()
		s.run("erase", "--yes", s.recordOne().id) // for a tombstone
		s.verify()

		// The auditor has no memory of the store, and no key that decrypts.
		keys := s.save(s.run("keys", "public"))
		caught := func(what, path string, s *site) {
			if r := s.try("verify"); r.Status != 1 {
				s.Errorf("verify has missed %s in %s: %v", what, strings.TrimPrefix(path, s.stored), r)
			}
		}
		auditor := func() *site { return s.elsewhere().with("REPRISE_KEYS=" + keys) }
		random, turn := seeded(1), 0
		for _, files := range storedByKind(s) {
			for _, path := range sample(files, scaled(4, 40)) {
				content, err := os.ReadFile(path)
				must(s, err)
				for range min(len(content), scaled(2, len(harms))) {
					h := harms[turn%len(harms)]
					turn++
					must(s, os.WriteFile(path, h.spoil(random, content), 0))
					caught(h.name, path, auditor())
				}
				must(s, os.WriteFile(path, content, 0))

				aside := filepath.Join(filepath.Dir(s.stored), "aside")
				must(s, os.Rename(path, aside))
				caught("the loss of all", path, s) // only a memory can miss a chain's last link
				must(s, os.Rename(aside, path))
			}
			if len(files) > 1 && sizeOf(files[0]) > 0 {
				swap(s, files[0], files[1])
				caught("an exchange with "+files[1], files[0], auditor())
				swap(s, files[0], files[1])
			}
		}
		auditor().verify()
		s.verify()
	})
}

func storedByKind(s *site) (kinds [][]string) {
	files := filesUnder(filepath.Join(s.stored, "default"))
	for _, folder := range []string{"/links/", "/objects/", "/files/", "/tombstones/", "/claims/"} {
		others := func(path string) bool { return !strings.Contains(strings.TrimPrefix(path, s.stored), folder) }
		kind := slices.DeleteFunc(slices.Clone(files), others)
		if len(kind) == 0 {
			s.Fatalf("the store has no %s: %q", folder, files)
		}
		kinds = append(kinds, kind)
	}
	if known := slices.Concat(kinds...); len(known) != len(files) {
		s.Fatalf("the store has files of another kind: %q", files)
	}
	return kinds
}

func swap(t testing.TB, a, b string) {
	must(t, os.Rename(a, a+".moved"))
	must(t, os.Rename(b, a))
	must(t, os.Rename(a+".moved", b))
}
