package store

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// A history is one recording, as a deleter sees it. In a dry run, new tombstones exist only here.
type history struct {
	*deleter
	id         uuid.UUID
	tombstones chain.Tombstones

	// These are as of the last walk, and nil if it found no link.
	first, last *chain.Link

	remembered []*chain.Link // the first of the chain, for later walks
	size       int64         // of those
}

// history starts from a listing of tombstones, which may be out of date.
func (d *deleter) history(ctx context.Context, id uuid.UUID, keys []string) (h *history, err error) {
	h = &history{deleter: d, id: id}
	if h.tombstones, err = d.chains.ReadTombstones(ctx, id, keys); errors.Is(err, blob.ErrNotFound) {
		h.tombstones, err = d.chains.Tombstones(ctx, id)
	}
	return h, err
}

// A visitor is given a link as it was written, and the parts that stand.
type visitor func(l *chain.Link, standing []chain.Part) error

func (h *history) links(ctx context.Context) iter.Seq2[*chain.Link, error] {
	return func(yield func(*chain.Link, error) bool) {
		var at chain.Position
		for _, l := range h.remembered {
			if at = l.After(); !yield(l, nil) || l.Closed {
				return
			}
		}
		for l, err := range h.chains.Links(ctx, h.id, at, h.tombstones) {
			if err == nil && h.size < h.memory {
				h.remembered, h.size = append(h.remembered, l), h.size+l.Size
			}
			if !yield(l, err) {
				return
			}
		}
	}
}

// walk visits all links.
func (h *history) walk(ctx context.Context, visitors ...visitor) error {
	h.first, h.last = nil, nil
	for l, err := range h.links(ctx) {
		if err != nil {
			return err
		}
		if h.last = l; h.first == nil {
			h.first = l
		}
		standing := h.tombstones.Apply(l).Parts
		for _, visit := range visitors {
			if err := visit(l, standing); err != nil {
				return err
			}
		}
	}
	return nil
}

// walkAgain visits no link that the last walk did not.
func (h *history) walkAgain(ctx context.Context, visit visitor) error {
	for l, err := range h.links(ctx) {
		if err == nil {
			err = visit(l, h.tombstones.Apply(l).Parts)
		}
		if err != nil || l.Sequence >= h.last.Sequence {
			return err
		}
	}
	return errors.New("it is being deleted by another process")
}

// live reports whether more may yet be added.
func (h *history) live() bool {
	if h.last.Closed {
		return false
	}
	switch {
	case h.attended(h.id):
		return true
	case h.writerOf(h.id) == writerDead:
		return !h.olderThan(deadHere, h.last.Time)
	}
	return !h.olderThan(deadElsewhere, h.last.Time)
}

func (h *history) upload(ctx context.Context) error {
	if h.dryRun {
		return nil
	}
	return h.spool.drain(ctx, h.id)
}

func (h *history) erasures() (hashes []chain.Hash) {
	for _, t := range h.tombstones {
		if t.Reason == chain.Erased {
			hashes = append(hashes, t.Hash)
		}
	}
	return hashes
}

// bury stores a tombstone, after the links that it refers to.
func (h *history) bury(ctx context.Context, t *chain.Tombstone) error {
	return h.buryAt(ctx, t, h.now())
}

// buryAt dates the tombstone as given, or else just after the latest.
func (h *history) buryAt(ctx context.Context, t *chain.Tombstone, at time.Time) error {
	if err := h.checkNotHeld(ctx); err != nil { // a hold may be newer than the run
		return err
	}
	t.Recording, t.Time, t.Erasures = h.id, at, h.erasures()
	t.Next, t.Head = h.last.Sequence+1, h.last.Hash
	// The latest replacement counts, whatever the clocks say.
	if n := len(h.tombstones); n > 0 && !t.Time.After(h.tombstones[n-1].Time) {
		t.Time = h.tombstones[n-1].Time.Add(time.Nanosecond)
	}
	if !h.dryRun {
		stored, err := t.Sign(h.keys)
		if h.largest = max(h.largest, len(stored)); err == nil {
			err = h.upload(ctx)
		}
		if err == nil {
			err = h.withBallast(func() error {
				return h.backend.Put(ctx, h.layout.Tombstone(h.id, t.Hash), bytes.NewReader(stored), int64(len(stored)))
			})
		}
		if err != nil {
			return err
		}
	}
	h.tombstones = append(h.tombstones, t)
	return nil
}

// expire stores a tombstone for expiry, which takes the place of the earlier ones.
func (h *history) expire(ctx context.Context, t *chain.Tombstone) error {
	t.Reason = chain.Expired
	for _, old := range h.tombstones {
		if old.Reason == chain.Expired && !t.Whole {
			t.Parts, t.Holes = chain.Union(t.Parts, old.Parts), chain.JoinHoles(t.Holes, old.Holes)
		}
	}
	if err := h.bury(ctx, t); err != nil {
		return err
	}
	superseded := func(old *chain.Tombstone) bool { return old.Reason == chain.Expired && old != t }
	for _, old := range h.tombstones {
		if superseded(old) {
			if err := h.remove(ctx, blob.Entry{Key: h.layout.Tombstone(h.id, old.Hash)}); err != nil {
				return err
			}
		}
	}
	h.tombstones = slices.DeleteFunc(h.tombstones, superseded)
	return nil
}
