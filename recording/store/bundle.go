package store

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// The entries of a bundle, which is a zip archive without compression.
const (
	bundleCover     = "bundle.json"
	bundleSums      = "SHA256SUMS"     // of all others but the next, as sha256sum prints them
	bundleSignature = "SHA256SUMS.sig" // under bundleLabel
	bundleStore     = "store/"         // a store with the recordings, as they are sealed

	bundleLabel  = "evidence"
	bundleFormat = 1
)

// A Bundle describes a file of evidence.
type Bundle struct {
	Format     int                `json:"format"`
	Namespace  string             `json:"namespace"`
	Made       time.Time          `json:"made"`
	Papers     []string           `json:"papers"`
	Recordings []BundledRecording `json:"recordings"`
}

// A BundledRecording says how far a chain went when it was copied.
type BundledRecording struct {
	ID       uuid.UUID `json:"id"`
	Function string    `json:"function"`
	Links    uint64    `json:"links"`
	Head     string    `json:"head"` // the hash of the last
	Closed   bool      `json:"closed"`
}

type bundler struct {
	*Store
	archive *zip.Writer
	made    time.Time
	sums    bytes.Buffer
	added   map[string]bool
}

// WriteBundle writes recordings, still sealed, with papers about them by their names, and signs it all.
func (s *Store) WriteBundle(ctx context.Context, w io.Writer, ids []uuid.UUID, papers map[string][]byte) (*Bundle, error) {
	if _, err := s.keys.Sign(bundleLabel, nil); err != nil {
		return nil, fmt.Errorf("cannot sign a bundle: %w", err)
	}
	b := &bundler{Store: s, archive: zip.NewWriter(w), made: s.now().UTC(), added: map[string]bool{}}
	cover := &Bundle{Format: bundleFormat, Namespace: s.config.Namespace, Made: b.made, Papers: slices.Sorted(maps.Keys(papers))}
	for _, name := range cover.Papers {
		if err := b.add(name, bytes.NewReader(papers[name])); err != nil {
			return nil, err
		}
	}
	for _, id := range ids {
		copied, err := b.addRecording(ctx, id)
		if errors.Is(err, blob.ErrNotFound) {
			err = fmt.Errorf("%w; if gc has just deleted it, place a hold and try again, and otherwise run `reprise verify`", err)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot copy recording %s: %w", id, err)
		}
		cover.Recordings = append(cover.Recordings, copied)
	}
	return cover, b.finish(cover)
}

func (b *bundler) add(name string, content io.Reader) error {
	w, err := b.archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store, Modified: b.made})
	if err != nil {
		return err
	}
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(w, hash), content)
	fmt.Fprintf(&b.sums, "%x  %s\n", hash.Sum(nil), name)
	return err
}

// copy adds a key of the store, once.
func (b *bundler) copy(key string, open func() (io.ReadCloser, error)) error {
	if b.added[key] {
		return nil
	}
	b.added[key] = true
	content, err := open()
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	defer content.Close()
	return b.add(bundleStore+key, content)
}

func (b *bundler) copySigned(ctx context.Context, key string) error {
	return b.copy(key, func() (io.ReadCloser, error) {
		content, err := b.nearest().Get(ctx, key)
		if errors.Is(err, blob.ErrNotFound) {
			return b.backend.Get(ctx, key)
		}
		return content, err
	})
}

func (b *bundler) addRecording(ctx context.Context, id uuid.UUID) (copied BundledRecording, _ error) {
	tombstones, err := b.chains.Tombstones(ctx, id)
	if err != nil {
		return copied, err
	}
	for _, t := range tombstones {
		if err := b.copySigned(ctx, b.layout.Tombstone(id, t.Hash)); err != nil {
			return copied, err
		}
	}
	for l, err := range b.chains.Links(ctx, id, chain.Position{}, tombstones) {
		if err == nil {
			err = b.addLink(ctx, tombstones.Apply(l))
		}
		if err != nil {
			return copied, err
		} else if l.Header != nil {
			copied.ID, copied.Function = id, l.Header.Function
		}
		copied.Links, copied.Head, copied.Closed = l.Sequence+1, l.Hash.String(), l.Closed
	}
	if copied.Links == 0 {
		return copied, blob.ErrNotFound
	}
	return copied, nil
}

func (b *bundler) addLink(ctx context.Context, l *chain.Link) error {
	for _, p := range objectsOf(l) {
		err := b.copy(b.layout.Object(l.Recording, p), func() (io.ReadCloser, error) { return b.chains.OpenObject(ctx, l.Recording, p) })
		if err == nil && p.Object.Common {
			err = b.copy(b.layout.Claim(l.Recording, p.File), func() (io.ReadCloser, error) { return io.NopCloser(new(bytes.Buffer)), nil })
		}
		if err != nil {
			return err
		}
	}
	return b.copySigned(ctx, b.layout.Link(l.Recording, l.Sequence))
}

func (b *bundler) finish(cover *Bundle) error {
	text, err := json.MarshalIndent(cover, "", "  ")
	if err != nil {
		return err
	} else if err := b.add(bundleCover, bytes.NewReader(append(text, '\n'))); err != nil {
		return err
	}
	sums := bytes.Clone(b.sums.Bytes())
	signature, err := b.keys.Sign(bundleLabel, sums)
	if err != nil {
		return err
	}
	return errors.Join(b.add(bundleSums, bytes.NewReader(sums)), b.add(bundleSignature, bytes.NewReader(signature)), b.archive.Close())
}
