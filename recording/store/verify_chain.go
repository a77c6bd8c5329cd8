package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
	"github.com/reprise-faas/reprise/recording/internal/keyring"
)

const (
	// maxProblems is how many are reported for one recording. One cause can give thousands.
	maxProblems = 20
	// maxLinks is more than a chain can have, and less than would overflow.
	maxLinks = 1 << 40
)

// A chainCheck is one attempt at verifying a recording.
//
// It first gathers all that says how long the chain is, and only then follows it. Whatever a writer
// adds meanwhile is therefore never missed.
type chainCheck struct {
	*verifier
	id uuid.UUID

	tombstones chain.Tombstones
	witnesses  []witness
	objects    shelf
	listed     []uint64        // the sequence numbers of the links, ascending
	spooled    chain.Set       // those in the spool
	claims     map[string]bool // by key

	end      chain.Position // Previous is zero after a link that is lost or refused
	closed   bool
	found    Verification
	stranger error
}

func (c *chainCheck) run(ctx context.Context, tombstones []string, witnesses []witness) error {
	c.witnesses = slices.Clone(witnesses)
	for _, step := range []func(context.Context) error{
		func(ctx context.Context) error { return c.readTombstones(ctx, tombstones) },
		c.readObjects, c.listLinks, c.listClaims, c.follow,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	c.objects.count(&c.found)
	if c.end.Sequence > 0 {
		c.found.Recordings = 1
		if !c.closed {
			c.found.Open = 1
		}
	}
	return nil
}

func (c *chainCheck) report(key, format string, args ...any) {
	p := Problem{Recording: c.id, Key: key, Problem: fmt.Sprintf(format, args...)}
	if len(c.found.Problems) == maxProblems {
		p.Key, p.Problem = c.layout.Chain(c.id), "it has more problems than these"
	}
	if len(c.found.Problems) <= maxProblems && !slices.Contains(c.found.Problems, p) {
		c.found.Problems = append(c.found.Problems, p)
	}
}

// refused reports whether an error from reading a link or a tombstone is that file's fault.
func refused(err error) bool {
	_, untrusted := errors.AsType[*keyring.MissingError](err)
	return untrusted || errors.Is(err, chain.ErrDamaged) || errors.Is(err, blob.ErrTooLong)
}

// judge reports a refused link or tombstone, and returns any other error.
func (c *chainCheck) judge(key string, err error) error {
	if !refused(err) {
		return err
	}
	if missing, ok := errors.AsType[*keyring.MissingError](err); ok {
		c.stranger = missing
		c.report(key, "it was changed, or was signed by key %s, which these keys do not trust; are they the latest?", missing.ID)
	} else {
		c.report(key, "it is not what was signed for this place")
	}
	return nil
}

func (c *chainCheck) readTombstones(ctx context.Context, keys []string) error {
	for _, key := range keys {
		ts, err := c.chains.ReadTombstones(ctx, c.id, []string{key})
		if errors.Is(err, blob.ErrNotFound) {
			c.report(key, "it is listed, and cannot be read")
		} else if err := c.judge(key, err); err != nil {
			return err
		}
		for _, t := range ts {
			c.tombstones = append(c.tombstones, t)
			c.witnesses = append(c.witnesses, witness{head: head{links: t.Next, hash: t.Head, erasures: t.Erasures}, source: "tombstone " + key})
		}
	}
	c.tombstones.Sort()
	c.found.Tombstones = len(c.tombstones)
	return nil
}

func (c *chainCheck) readObjects(ctx context.Context) error {
	for _, place := range c.places {
		problems, err := c.objects.load(ctx, place, c.layout.Objects(c.id), func(key string) (chain.Hash, bool) {
			o, ok := chain.ObjectOf(key)
			return o.Hash, ok
		})
		if err != nil {
			return err
		}
		for _, p := range problems {
			c.report(p.Key, "%s", p.Problem)
		}
	}
	var latest witness
	for key := range c.objects.objects {
		if o, _ := chain.ObjectOf(key); o.Links > latest.links {
			latest = witness{head: head{links: o.Links}, source: "object " + key}
		}
	}
	c.witnesses = append(c.witnesses, latest)
	return nil
}

func (c *chainCheck) listLinks(ctx context.Context) error {
	for _, place := range c.places {
		keys, err := listKeys(ctx, place, c.layout.Links(c.id))
		if err != nil {
			return err
		}
		for _, key := range keys {
			sequence, ok := chain.SequenceOf(key)
			if !ok || sequence >= maxLinks || key != c.layout.Link(c.id, sequence) {
				c.found.Leftovers++
				continue
			}
			if c.listed = append(c.listed, sequence); place != c.backend {
				c.spooled.Add(sequence)
			}
		}
	}
	slices.Sort(c.listed)
	c.listed = slices.Compact(c.listed)
	if n := len(c.listed); n > 0 {
		c.witnesses = append(c.witnesses, witness{head: head{links: c.listed[n-1] + 1}, source: "a later link"})
	}
	return nil
}

func (c *chainCheck) listClaims(ctx context.Context) error {
	c.claims = map[string]bool{}
	for entry, err := range c.backend.List(ctx, c.layout.Claims()+c.id.String()+"/", "") {
		if err != nil {
			return err
		}
		if c.claims[entry.Key] = true; entry.Size > 0 {
			c.report(entry.Key, "it should be empty")
		}
	}
	return nil
}
