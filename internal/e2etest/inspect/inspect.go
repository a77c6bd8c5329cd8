// Package inspect lets end-to-end tests look into recorded calls. It is apart from e2etest, which the
// tests of the store import.
package inspect

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/export"
)

// Texts returns the source files that a replay knows just before an event, by their paths.
func Texts(t testing.TB, r *recording.Recording, log uint32, event uint64) map[string]string {
	t.Helper()
	texts := map[string][]byte{}
	check(t, replay.Keyframe(r, log, event, replay.Options{}, func(e *recording.Event) error {
		for _, f := range e.Effects {
			if f.Op != recording.Texts {
				continue
			}
			var archive bytes.Buffer
			_, err := r.WriteFile(&archive, f.Source.Name)
			if err := errors.Join(err, recording.ReadTexts(texts, archive.Bytes())); err != nil {
				return err
			}
		}
		return nil
	}))
	byPath := map[string]string{}
	for path, text := range texts {
		byPath[path] = string(text)
	}
	return byPath
}

// StoredCall opens a call in the default store of a data folder, until the test ends.
func StoredCall(t testing.TB, home, ref string) (*recording.Recording, *recording.Invocation) {
	t.Helper()
	s, err := store.Open(store.Config{Home: home, ExistingKeys: true})
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	call, err := s.Find(t.Context(), ref)
	check(t, err)
	r, err := s.Recording(t.Context(), call.Recording)
	check(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return r, call
}

// ExportedCall opens an exported file, until the test ends.
func ExportedCall(t testing.TB, path string) (*recording.Recording, *recording.Invocation) {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	f, err := export.Open(bytes.NewReader(content), int64(len(content)), path)
	check(t, err)
	t.Cleanup(func() { _ = f.Recording.Close() })
	return f.Recording, f.Invocation
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
