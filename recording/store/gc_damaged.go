package store

import (
	"context"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// expireDamaged deletes a recording whose chain is broken, once its newest link is older than anything
// that is kept. Its first link must be there, to say that it is not pinned.
func (c *collector) expireDamaged(ctx context.Context, id uuid.UUID, tombstones []string) (expired bool, err error) {
	h, err := c.history(ctx, id, tombstones)
	if err != nil {
		return false, err
	}
	if h.first, err = c.chains.Link(ctx, id, 0); err != nil || h.first.Header.Pinned {
		return false, err
	}
	var newest blob.Entry
	for entry, err := range c.backend.List(ctx, c.layout.Links(id), "") {
		if err != nil {
			return false, err
		} else if _, ok := chain.SequenceOf(entry.Key); ok {
			newest = entry
		}
	}
	sequence, _ := chain.SequenceOf(newest.Key)
	if h.last, err = c.chains.Link(ctx, id, sequence); refused(err) {
		h.last = &chain.Link{Sequence: sequence, Time: newest.Modified}
	} else if err != nil {
		return false, err
	}
	if h.live() || !c.olderThan(c.policy.Longest(), h.last.Time) || c.holds.on(h) != nil {
		return false, nil
	}
	c.report.Recordings++
	if err := h.expire(ctx, &chain.Tombstone{Whole: true}); err != nil {
		return true, err
	}
	return true, c.removeRecording(ctx, h)
}
