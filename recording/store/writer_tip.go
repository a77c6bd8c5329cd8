package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
	"github.com/reprise-faas/reprise/recording/internal/durable"
)

const (
	// A writer saves its tip after every tipInterval links, so that its heir reads no more than that.
	tipInterval = 256
	// maxKnownFiles bounds a tip. A file that it has forgotten is stored again.
	maxKnownFiles = 1 << 15

	tipVersion = 1
)

// The state files of a recording are named by its id and one of these.
const (
	writerLock   = ".writing"
	recorderLock = ".recording"
	expiredMark  = ".expired"
	uploaderLock = ".uploading"
	writtenTip   = ".written"
	uploadedTip  = ".uploaded"
)

// A tip is all that a writer needs to know of the links so far.
type tip struct {
	Version  int
	Next     chain.Position
	NextPart uint64
	NextPack uint64
	Closed   bool
	Logs     map[uint32]parts.LogProgress // that have not ended
	Files    []byte                       // their names, end to end, the oldest first

	known map[chain.FileName]bool // the same
}

func (t *tip) advance(l *chain.Link) {
	t.Next, t.NextPart, t.Closed = l.After(), l.FirstPart+uint64(len(l.Parts)), l.Closed
	for _, p := range l.Parts {
		switch s := p.Segment; {
		case p.Kind == chain.Pack:
			t.NextPack = max(t.NextPack, p.Pack+1)
		case p.Kind == chain.File:
			t.remember(p.File)
		case p.Kind != chain.Segment || s.Keyframe != 0:
		case s.Last:
			delete(t.Logs, s.Log)
		default:
			t.Logs[s.Log] = parts.LogProgress{Events: s.First + s.Count - 1, Time: s.End}
		}
	}
}

func (t *tip) remember(name chain.FileName) {
	if len(t.Files) >= maxKnownFiles*len(name) {
		t.Files = slices.Delete(t.Files, 0, maxKnownFiles/2*len(name))
		t.indexFiles()
	}
	t.Files, t.known[name] = append(t.Files, name[:]...), true
}

func (t *tip) indexFiles() {
	t.known = map[chain.FileName]bool{}
	for name := range slices.Chunk(t.Files, len(chain.FileName{})) {
		t.known[chain.FileName(name)] = true
	}
}

func (t *tip) save(name string) error {
	temporary, err := durable.WriteTemp(filepath.Dir(name), filepath.Base(name)+".", func(w io.Writer) error {
		return json.NewEncoder(w).Encode(t)
	})
	if err != nil {
		return err
	}
	return durable.Rename(temporary, name)
}

// loadTip returns that of an empty chain if there is no such file.
func loadTip(name string) (*tip, error) {
	t := &tip{Version: tipVersion}
	text, err := os.ReadFile(name)
	if err == nil {
		if json.Unmarshal(text, t) != nil || t.Version != tipVersion || len(t.Files)%len(chain.FileName{}) != 0 {
			return nil, fmt.Errorf("%s is damaged, or from a later release of Reprise; remove it", name)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if t.indexFiles(); t.Logs == nil {
		t.Logs = map[uint32]parts.LogProgress{}
	}
	return t, nil
}

// findTip reads the links after the latest saved tip. The caller has the writer's lock.
func (s *Store) findTip(id uuid.UUID) (*tip, error) {
	if err := s.checkNotExpired(id); err != nil {
		return nil, err
	}
	ctx := context.Background()
	near := s.near()
	ts, err := near.Tombstones(ctx, id)
	if err != nil {
		return nil, err
	}
	t, err := loadTip(s.stateFile(id.String() + writtenTip))
	if err != nil {
		return nil, err
	}
	for {
		walkErr := t.follow(ctx, near, id, ts)
		// An uploader saves its tip before it takes links out of the spool.
		uploaded, err := loadTip(s.stateFile(id.String() + uploadedTip))
		switch {
		case err != nil:
			return nil, err
		case uploaded.Next.Sequence > t.Next.Sequence:
			t = uploaded
		case walkErr != nil:
			return nil, walkErr
		case t.Closed || ts.Whole() != nil:
			return nil, fmt.Errorf("cannot add to %s: %w", id, ErrClosed)
		default:
			return t, nil
		}
	}
}

func (t *tip) follow(ctx context.Context, r *chain.Reader, id uuid.UUID, ts chain.Tombstones) error {
	for l, err := range r.Links(ctx, id, t.Next, ts) {
		if err != nil {
			return err
		}
		t.advance(l)
	}
	return nil
}

// dropUncommitted deletes the objects that a writer's predecessor stored last and never committed. Their
// space may be just what is lacking. The caller has the writer's lock.
func (s *Store) dropUncommitted(id uuid.UUID, links uint64) error {
	const lookBack = 64
	ctx := context.Background()
	first := uint64(0)
	if links > 0 {
		first = max(links, lookBack+1) - lookBack // not 0, which Erase's objects have
	}
	unnamed := map[chain.Hash]blob.Entry{}
	for entry, err := range s.nearest().List(ctx, s.layout.Objects(id), s.layout.Spooled(id, chain.Object{Links: first})) {
		if err != nil {
			return err
		} else if object, ok := chain.ObjectOf(entry.Key); ok {
			unnamed[object.Hash] = entry
		}
	}
	near := s.near()
	for sequence := first; sequence < links && len(unnamed) > 0; sequence++ {
		l, err := near.Link(ctx, id, sequence)
		if s.spool != nil && errors.Is(err, blob.ErrNotFound) {
			continue // it has left the spool, after its objects
		} else if err != nil {
			return err
		}
		for _, p := range l.Parts {
			delete(unnamed, p.Object.Hash)
		}
	}
	for _, entry := range unnamed {
		if err := s.removeNear(ctx, entry.Key, entry.Size); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) forgetTips(id uuid.UUID) {
	os.Remove(s.stateFile(id.String() + writtenTip))
	os.Remove(s.stateFile(id.String() + uploadedTip))
}
