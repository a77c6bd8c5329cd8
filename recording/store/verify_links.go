package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// linksAtOnce is how many links are read ahead.
const linksAtOnce = 256

// follow walks the chain as far as any witness has seen it, and goes on past damage.
func (c *chainCheck) follow(ctx context.Context) error {
	if c.tombstones.Whole() != nil || c.mayHaveExpired() {
		c.found.Leftovers += len(c.listed)
		return nil
	}
	c.checkErasures()
	furthest := slices.MaxFunc(c.witnesses, func(a, b witness) int { return cmp.Compare(a.links, b.links) })
	var ahead map[uint64]linkRead
	for c.end.Sequence < furthest.links {
		sequence := c.end.Sequence
		if hole, ok := c.tombstones.HoleAt(sequence); ok {
			if hole.First == sequence {
				c.checkPredecessor(hole.Previous)
			}
			c.found.Leftovers += c.listedBefore(hole.Last+1) - c.listedBefore(sequence)
			c.arrive(chain.Position{Sequence: hole.Last + 1, Previous: hole.Hash})
			continue
		}
		if _, ok := ahead[sequence]; !ok {
			ahead = c.readLinks(ctx, sequence)
		}
		var err error
		switch read := ahead[sequence]; {
		case errors.Is(read.err, blob.ErrNotFound):
			c.skipMissing(furthest)
		case read.err != nil:
			c.end = chain.Position{Sequence: sequence + 1}
			err = c.judge(c.layout.Link(c.id, sequence), read.err)
		default:
			err = c.checkLink(ctx, read.link)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *chainCheck) listedBefore(sequence uint64) int {
	n, _ := slices.BinarySearch(c.listed, sequence)
	return n
}

type linkRead struct {
	link *chain.Link
	err  error
}

// readLinks reads a link, listed or not, and some of those listed after it.
func (c *chainCheck) readLinks(ctx context.Context, first uint64) map[uint64]linkRead {
	later := c.listed[c.listedBefore(first+1):]
	sequences := append([]uint64{first}, later[:min(len(later), linksAtOnce)]...)
	reads := make([]linkRead, len(sequences))
	// After an outage the rest are left unread, and the walk never comes to them.
	_ = inParallel(sequences, requestsAtOnce, func(i int, sequence uint64) error {
		reads[i].link, reads[i].err = c.readLink(ctx, sequence)
		if err := reads[i].err; !errors.Is(err, blob.ErrNotFound) && !refused(err) {
			return err
		}
		return nil
	})
	byNumber := map[uint64]linkRead{}
	for i, read := range reads {
		if read != (linkRead{}) {
			byNumber[sequences[i]] = read
		}
	}
	return byNumber
}

// readLink also checks the backend's copy of a link that is in the spool, which hides it only for now.
func (c *chainCheck) readLink(ctx context.Context, sequence uint64) (*chain.Link, error) {
	l, err := c.chains.Link(ctx, c.id, sequence)
	if err != nil || !c.spooled.Has(sequence) {
		return l, err
	}
	switch uploaded, err := c.far().Link(ctx, c.id, sequence); {
	case err == nil && uploaded.Hash != l.Hash:
		return nil, chain.ErrDamaged
	case err != nil && !errors.Is(err, blob.ErrNotFound):
		return nil, err
	}
	return l, nil
}

// skipMissing reports a run of missing links.
func (c *chainCheck) skipMissing(furthest witness) {
	first, next := c.end.Sequence, furthest.links
	if i := c.listedBefore(first + 1); i < len(c.listed) {
		next = c.listed[i]
	}
	for _, t := range c.tombstones {
		for _, hole := range t.Holes {
			if hole.First > first {
				next = min(next, hole.First)
			}
		}
	}
	what, how := "it is", ""
	if next-first > 1 {
		what = fmt.Sprintf("it and the links up to %d are", next-1)
	}
	if next == furthest.links {
		how = "; the loss is known from " + furthest.source
	}
	c.report(c.layout.Link(c.id, first), "%s missing, with no tombstone%s", what, how)
	c.end = chain.Position{Sequence: next}
}

// checkPredecessor has nothing to compare with just after a link that was lost or refused.
func (c *chainCheck) checkPredecessor(previous chain.Hash) {
	if c.closed || c.end.Previous != (chain.Hash{}) && previous != c.end.Previous {
		c.report(c.layout.Link(c.id, c.end.Sequence), "it does not follow the link before it")
	}
}

func (c *chainCheck) arrive(at chain.Position) {
	c.end = at
	for _, w := range c.witnesses {
		if w.links == at.Sequence && w.hash != (chain.Hash{}) && w.hash != at.Previous {
			c.report(c.layout.Link(c.id, at.Sequence-1), "it has replaced the link that is known from %s", w.source)
		}
	}
}

func (c *chainCheck) checkErasures() {
	for _, w := range c.witnesses {
		for _, hash := range w.erasures {
			if !slices.ContainsFunc(c.tombstones, func(t *chain.Tombstone) bool { return t.Hash == hash }) {
				c.report(c.layout.Tombstone(c.id, hash), "it is missing; the loss is known from %s", w.source)
			}
		}
	}
}

func (c *chainCheck) checkLink(ctx context.Context, l *chain.Link) error {
	c.checkPredecessor(l.Previous)
	c.arrive(l.After())
	c.closed = l.Closed
	c.found.Links++
	c.found.Bytes += l.Size
	for _, p := range objectsOf(c.tombstones.Apply(l)) {
		key := c.layout.Object(c.id, p)
		if claim := c.layout.Claim(c.id, p.File); p.Object.Common && !c.spooled.Has(l.Sequence) && !c.claims[claim] {
			c.report(claim, "it is missing, so gc may delete a file that link %d needs; store an empty file there", l.Sequence)
		}
		if c.objects.use(c.layout.Spooled(c.id, p.Object)) || p.Object.Common && c.common.use(key) {
			continue
		}
		switch err := c.checkLateObject(ctx, p); {
		case errors.Is(err, blob.ErrNotFound):
			c.report(key, "it is missing, with no tombstone; link %d needs it", l.Sequence)
		case errors.Is(err, chain.ErrDamaged):
			c.report(key, changedObject)
		case err != nil:
			return err
		}
	}
	return nil
}

// checkLateObject reads an object that was not there when the others were listed.
func (c *chainCheck) checkLateObject(ctx context.Context, p *chain.Part) error {
	content, err := c.chains.OpenObject(ctx, c.id, p)
	if err != nil {
		return err
	}
	defer content.Close()
	size, err := io.Copy(io.Discard, content)
	c.found.Objects++
	c.found.Bytes += size
	return err
}
