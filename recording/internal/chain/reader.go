package chain

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/keyring"
)

// ErrDamaged means that something stored is not what was signed, or is missing from within a chain.
var ErrDamaged = keyring.ErrDamaged

// maxAhead is how many links are asked of a distant backend at once.
const maxAhead = 16

// A Reader reads a namespace from its backend and this machine's spool together. An uploader deletes
// from the spool only what the backend has, so looking in the spool first misses nothing.
type Reader struct {
	Layout  Layout
	Keys    *keyring.Ring
	Backend blob.Backend
	Spool   blob.Backend // nil if there is none
}

// Recordings lists the recordings in the order of their ids. If the backend fails, it returns those in
// the spool with the error. One that is being made or deleted may have no links.
func (r *Reader) Recordings(ctx context.Context) (ids []uuid.UUID, err error) {
	var names []string
	if r.Spool != nil {
		if names, err = r.Spool.Folders(ctx, r.Layout.Chains()); err != nil {
			return nil, err
		}
	}
	stored, err := r.Backend.Folders(ctx, r.Layout.Chains())
	names = append(names, stored...)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if id, ok := RecordingOf(name); ok {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// TombstoneKeys lists the tombstones of all recordings, without reading any. A key's content never changes.
func (r *Reader) TombstoneKeys(ctx context.Context) (map[uuid.UUID][]string, error) {
	return r.tombstoneKeys(ctx, r.Layout.Tombstones())
}

func (r *Reader) tombstoneKeys(ctx context.Context, prefix string) (map[uuid.UUID][]string, error) {
	keys := map[uuid.UUID][]string{}
	for entry, err := range r.Backend.List(ctx, prefix, "") {
		if err != nil {
			return nil, err
		}
		if id, ok := RecordingOf(entry.Key); ok {
			keys[id] = append(keys[id], entry.Key)
		}
	}
	return keys, nil
}

// Tombstones returns those of a recording.
func (r *Reader) Tombstones(ctx context.Context, id uuid.UUID) (ts Tombstones, err error) {
	for range 5 { // one may be superseded between the listing and its reading
		var keys map[uuid.UUID][]string
		if keys, err = r.tombstoneKeys(ctx, r.Layout.Tombstones()+id.String()); err != nil {
			return nil, err
		}
		if ts, err = r.ReadTombstones(ctx, id, keys[id]); !errors.Is(err, blob.ErrNotFound) {
			break
		}
	}
	return ts, err
}

// ReadTombstones reads a recording's tombstones by their keys. It gives blob.ErrNotFound if one has
// been superseded since it was listed.
func (r *Reader) ReadTombstones(ctx context.Context, id uuid.UUID, keys []string) (ts Tombstones, err error) {
	for _, key := range keys {
		stored, err := blob.Read(ctx, r.Backend, key, maxSigned)
		if err != nil {
			return nil, err
		}
		t, err := ParseTombstone(r.Keys, id, stored)
		if err == nil && key != r.Layout.Tombstone(id, t.Hash) {
			err = fmt.Errorf("%w: it does not match its name", ErrDamaged)
		}
		if err != nil {
			return nil, fmt.Errorf("tombstone %s: %w", key, err)
		}
		ts = append(ts, t)
	}
	ts.Sort()
	return ts, nil
}

// A Position is a place in a chain. The zero value is its start.
type Position struct {
	Sequence uint64 // of the next link
	Previous Hash   // of the one before that
}

// After returns the position that follows the link.
func (l *Link) After() Position { return Position{l.Sequence + 1, l.Hash} }

// Link returns one link as it was written, with its signature checked, or blob.ErrNotFound.
func (r *Reader) Link(ctx context.Context, id uuid.UUID, sequence uint64) (*Link, error) {
	key := r.Layout.Link(id, sequence)
	stored, err := fromEither(r, key, key, func(b blob.Backend, key string) ([]byte, error) {
		return blob.Read(ctx, b, key, maxSigned)
	})
	if err != nil {
		return nil, err
	}
	l, err := ParseLink(r.Keys, id, stored)
	if err == nil && l.Sequence != sequence {
		err = fmt.Errorf("%w: it holds link %d", ErrDamaged, l.Sequence)
	}
	if err != nil {
		return nil, fmt.Errorf("link %s: %w", key, err)
	}
	return l, nil
}

func fromEither[T any](r *Reader, spooled, stored string, get func(blob.Backend, string) (T, error)) (T, error) {
	if r.Spool != nil {
		if v, err := get(r.Spool, spooled); !errors.Is(err, blob.ErrNotFound) {
			return v, err
		}
	}
	return get(r.Backend, stored)
}

// Links gives a recording's links from a position on, as they were written: see Tombstones.Apply. It
// checks each signature and predecessor, and steps over the tombstones' holes. An error ends it. If
// the backend is down, that comes after the links that are spooled.
//
// Its cost does not depend on how many links lie before the position.
func (r *Reader) Links(ctx context.Context, id uuid.UUID, at Position, ts Tombstones) iter.Seq2[*Link, error] {
	return func(yield func(*Link, error) bool) {
		ahead := readAhead{reader: r, id: id}
		for ts.Whole() == nil {
			if hole, ok := ts.HoleAt(at.Sequence); ok {
				if hole.First == at.Sequence && hole.Previous != at.Previous {
					yield(nil, r.broken(id, at.Sequence, "was deleted from another chain"))
					return
				}
				at = Position{hole.Last + 1, hole.Hash}
				continue
			}
			l, err := ahead.link(ctx, at.Sequence)
			if errors.Is(err, blob.ErrNotFound) {
				if l, err = r.lastLook(ctx, id, at.Sequence); l == nil && err == nil {
					return
				}
			}
			if err == nil && l.Previous != at.Previous {
				l, err = nil, r.broken(id, at.Sequence, "does not follow its predecessor")
			}
			if !yield(l, err) || err != nil || l.Closed {
				return
			}
			at = l.After()
		}
	}
}

// lastLook tells the end of a chain, for which it returns nothing, from a link that is lost.
func (r *Reader) lastLook(ctx context.Context, id uuid.UUID, sequence uint64) (*Link, error) {
	for _, err := range r.Backend.List(ctx, r.Layout.Links(id), r.Layout.Link(id, sequence)) {
		if err != nil {
			return nil, err
		}
		l, err := r.Link(ctx, id, sequence) // its writer may have gone on meanwhile
		if errors.Is(err, blob.ErrNotFound) {
			err = r.broken(id, sequence, "is missing, although later ones are there")
		}
		return l, err
	}
	return nil, nil
}

func (r *Reader) broken(id uuid.UUID, sequence uint64, problem string) error {
	return fmt.Errorf("the chain is %w: link %s %s; run `reprise verify`", ErrDamaged, r.Layout.Link(id, sequence), problem)
}

// A readAhead hides the latency of a bucket. It asks for more at once the more it has found.
type readAhead struct {
	reader *Reader
	id     uuid.UUID
	found  int
	first  uint64
	links  []*Link
	errs   []error
}

func (a *readAhead) link(ctx context.Context, sequence uint64) (*Link, error) {
	if a.found++; a.reader.Spool == nil || a.found < 4 {
		return a.reader.Link(ctx, a.id, sequence)
	}
	if sequence-a.first >= uint64(len(a.links)) {
		n := min(a.found/2, maxAhead)
		a.first, a.links, a.errs = sequence, make([]*Link, n), make([]error, n)
		var wg sync.WaitGroup
		for i := range n {
			wg.Go(func() { a.links[i], a.errs[i] = a.reader.Link(ctx, a.id, sequence+uint64(i)) })
		}
		wg.Wait()
	}
	return a.links[sequence-a.first], a.errs[sequence-a.first]
}
