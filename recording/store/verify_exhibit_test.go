//go:build linux

package store

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// An exhibit is a store to be damaged and verified.
type exhibit struct {
	*Store
	t      *testing.T
	public string // a key file
}

func newExhibit(t *testing.T, location string) *exhibit {
	e := &exhibit{t: t, public: filepath.Join(t.TempDir(), "public.keys")}
	config := Config{Home: t.TempDir(), Location: location}
	text, err := PublicKeys(config)
	e.check(err)
	e.check(os.WriteFile(e.public, text, 0o600))
	e.Store = e.open(config)
	return e
}

func (e *exhibit) check(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

func (e *exhibit) open(c Config) *Store {
	s, err := Open(c)
	e.check(err)
	e.t.Cleanup(func() { s.Close() })
	return s
}

// auditor returns the store as a machine sees it that has only the public keys, and no memory.
func (e *exhibit) auditor() *Store {
	return e.open(Config{Home: e.t.TempDir(), Location: e.config.Location, KeysFile: e.public})
}

func (e *exhibit) verify(s *Store) *Verification {
	e.t.Helper()
	v, err := s.Verify(e.t.Context(), VerifyOptions{})
	e.check(err)
	return v
}

func (e *exhibit) wantWhole(s *Store) *Verification {
	e.t.Helper()
	v := e.verify(s)
	if !v.Whole {
		e.t.Fatalf("false alarm: %+v", v.Problems)
	}
	return v
}

func (e *exhibit) wantProblem(s *Store, key, words string) {
	e.t.Helper()
	v := e.verify(s)
	if v.Whole || !slices.ContainsFunc(v.Problems, func(p Problem) bool { return p.Key == key && strings.Contains(p.Problem, words) }) {
		e.t.Errorf("got %+v; want %q about %s", v.Problems, words, key)
	}
}

// An exhibitWriter writes one log, in chapters of one call each.
type exhibitWriter struct {
	*Writer
	started time.Time
	calls   []uuid.UUID
}

func (e *exhibit) begin(s *Store, id uuid.UUID) *exhibitWriter {
	started := s.now()
	w, err := s.Append(Subject{ID: id, Function: "exhibit", Manifest: recording.Manifest{Started: started}})
	e.check(err)
	for _, name := range []string{"library", id.String()} {
		digest := sha256.Sum256([]byte(name))
		e.check(w.AddFile(string(digest[:]), name == "library", func(w io.Writer) error {
			_, err := io.WriteString(w, name)
			return err
		}))
	}
	return &exhibitWriter{Writer: w, started: started}
}

func (w *exhibitWriter) chapter() error {
	n, now := uint64(len(w.calls)), w.store.now()
	at := now.Sub(w.started)
	events := make([]byte, 100)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(events)
	segment := &parts.Segment{Log: 1, First: 10*n + 1, Count: 10, Start: at, End: at, Opening: parts.AtStart}
	if n > 0 {
		segment.Opening, segment.Names = parts.AtKeyframe, uint32(n)
	}
	err := w.AddSegment(segment, events)
	if n > 0 && err == nil {
		err = w.AddSegment(&parts.Segment{Log: 1, Keyframe: uint32(n), First: 1, Count: 1, Start: at, End: at, Last: true}, events)
	}
	w.calls = append(w.calls, uuid.Must(uuid.NewV7()))
	w.AddInvocation(&recording.Invocation{
		ID: w.calls[n], Started: now, Status: 200, Outcome: recording.OutcomeOK, Log: 1,
		Request: recording.Span{First: 10*n + 2, Last: 10*n + 2}, LastEvent: 10*n + 9,
	})
	return errors.Join(err, w.Commit())
}

// record writes a recording whose links are its manifest, two files, the chapters and its end.
func (e *exhibit) record(s *Store, chapters int) *exhibitWriter {
	w := e.begin(s, uuid.Must(uuid.NewV7()))
	for range chapters {
		e.check(w.chapter())
	}
	e.check(w.Close())
	return w
}

func (e *exhibit) read(place blob.Backend, key string) []byte {
	data, err := blob.Read(e.t.Context(), place, key, 1<<20)
	e.check(err)
	return data
}

// write deletes if data is nil.
func (e *exhibit) write(place blob.Backend, key string, data []byte) {
	if data == nil {
		e.check(place.Delete(e.t.Context(), key))
	} else {
		e.check(place.Put(e.t.Context(), key, bytes.NewReader(data), int64(len(data))))
	}
}

func (e *exhibit) list(place blob.Backend, prefix string) []string {
	keys, err := listKeys(e.t.Context(), place, prefix)
	e.check(err)
	return keys
}

func (e *exhibit) link(id uuid.UUID, sequence uint64) *chain.Link {
	l, err := e.chains.Link(e.t.Context(), id, sequence)
	e.check(err)
	return l
}

// bury stores a tombstone for the parts of one link, and deletes them. If they expired, so does the link.
func (e *exhibit) bury(id uuid.UUID, sequence uint64, reason chain.Reason, erasures ...chain.Hash) *chain.Tombstone {
	l := e.link(id, sequence)
	t := &chain.Tombstone{Recording: id, Reason: reason, Time: e.now(), Next: sequence + 1, Head: l.Hash, Erasures: erasures}
	for _, p := range l.Parts {
		t.Parts.Add(p.Number)
		defer e.write(e.backend, e.layout.Object(id, &p), nil)
	}
	if reason == chain.Expired {
		t.Holes = []chain.Hole{{Range: chain.Range{First: sequence, Last: sequence}, Previous: l.Previous, Hash: l.Hash}}
		defer e.write(e.backend, e.layout.Link(id, sequence), nil)
	}
	e.erect(t)
	return t
}

func (e *exhibit) erect(t *chain.Tombstone) {
	stored, err := t.Sign(e.keys)
	e.check(err)
	e.write(e.backend, e.layout.Tombstone(t.Recording, t.Hash), stored)
}
