package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
	"github.com/reprise-faas/reprise/recording/internal/filelock"
)

const (
	// uploadBatch is how many links of one recording are uploaded before the next has its turn.
	uploadBatch = 64
	// linger is how long uploaded links and their small objects stay in the spool. The index reads them
	// there, and so can still follow the chain if the bucket goes down.
	linger = 15 * time.Second
)

// uploadRound gives each spooled recording a turn, the newest first. One that fails holds up no other.
func (p *spool) uploadRound(ctx context.Context) (moved bool, failure error) {
	ids, err := p.store.near().Recordings(ctx)
	if err != nil {
		return false, err
	}
	for _, id := range slices.Backward(ids) {
		lock, err := filelock.Try(p.store.stateFile(id.String() + uploaderLock))
		if err == nil {
			var n int
			n, err = p.uploadSome(ctx, id, linger)
			moved = moved || n > 0
			lock.Remove()
		}
		failure = cmp.Or(failure, err)
	}
	return moved, failure
}

// drain uploads all of a recording, and fails at the first obstacle.
func (p *spool) drain(ctx context.Context, id uuid.UUID) error {
	for p != nil {
		lock, err := filelock.Wait(ctx, p.store.stateFile(id.String()+uploaderLock))
		if err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		n, err := p.uploadSome(ctx, id, 0)
		if lock.Remove(); err != nil || n < uploadBatch {
			return err
		}
	}
	return nil
}

// uploadSome uploads a batch of links, and returns how many. Then it trims those that were written over
// keep ago. The caller has the uploader's lock.
func (p *spool) uploadSome(ctx context.Context, id uuid.UUID, keep time.Duration) (n int, err error) {
	name := p.store.stateFile(id.String() + uploadedTip)
	t, err := loadTip(name)
	if err != nil {
		return 0, err
	}
	n, failure := p.sendBatch(ctx, id, t)
	if errors.Is(failure, errExpired) {
		return 0, p.dropExpired(ctx, id)
	}
	// The tip is saved before links leave the spool, for a writer that resumes.
	if n > 0 {
		if err := p.store.withBallast(func() error { return t.save(name) }); err != nil {
			return 0, err
		}
	}
	if failure != nil {
		return n, failure
	}
	if p.store.writerOf(id) != writerAlive {
		keep = 0
	}
	if err := p.trim(ctx, id, t.Next.Sequence, keep); err != nil || n == uploadBatch {
		return n, err
	}
	return n, p.dropLeftovers(ctx, id)
}

func (p *spool) sendBatch(ctx context.Context, id uuid.UUID, t *tip) (n int, err error) {
	after := ""
	if t.Next.Sequence > 0 {
		after = p.store.layout.Link(id, t.Next.Sequence-1)
	}
	for entry, err := range p.blobs.List(ctx, p.store.layout.Links(id), after) {
		l, err := p.listedLink(ctx, id, entry, err)
		// The backend may have lost what it was sent, so the tip is trusted only within a batch.
		if err == nil && (n == 0 || l.Previous != t.Next.Previous) {
			err = p.checkPlace(ctx, l)
		}
		if err == nil {
			err = p.send(ctx, l)
		}
		if err != nil {
			return n, err
		}
		t.advance(l)
		if err := p.removeObjects(ctx, l, func(part *chain.Part) bool { return !lingers(l, part.Object) }); err != nil {
			return n, err
		}
		if n++; n == uploadBatch {
			break
		}
	}
	return n, nil
}

// lingers is true of a small object, and of any that the index needs.
func lingers(l *chain.Link, o chain.Object) bool {
	return o.Size < ownObject || slices.ContainsFunc(l.Parts, func(p chain.Part) bool { return p.Kind == chain.Catalog && p.Object.Hash == o.Hash })
}

func (p *spool) listedLink(ctx context.Context, id uuid.UUID, entry blob.Entry, err error) (*chain.Link, error) {
	sequence, ok := chain.SequenceOf(entry.Key)
	if err != nil {
		return nil, err
	} else if !ok {
		return nil, fmt.Errorf("%s/%s is not a link; remove it", p.store.config.local("spool"), entry.Key)
	}
	return p.store.near().Link(ctx, id, sequence)
}

// trim takes uploaded links out of the spool.
func (p *spool) trim(ctx context.Context, id uuid.UUID, uploaded uint64, keep time.Duration) error {
	if p.used.Load() > p.store.config.SpoolLimit/8 {
		keep = 0
	}
	for entry, err := range p.blobs.List(ctx, p.store.layout.Links(id), "") {
		if err == nil && (entry.Key >= p.store.layout.Link(id, uploaded) || keep > 0 && time.Since(entry.Modified) < keep) {
			break
		}
		l, err := p.listedLink(ctx, id, entry, err)
		if err == nil {
			err = p.removeObjects(ctx, l, func(*chain.Part) bool { return true })
		}
		if err == nil {
			err = p.store.removeNear(ctx, entry.Key, entry.Size)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *spool) removeObjects(ctx context.Context, l *chain.Link, chosen func(*chain.Part) bool) error {
	for _, part := range objectsOf(l) {
		if chosen(part) {
			if err := p.store.removeNear(ctx, p.store.layout.Spooled(l.Recording, part.Object), part.Object.Size); err != nil {
				return err
			}
		}
	}
	return nil
}

// objectsOf returns one part for each object that a link names.
func objectsOf(l *chain.Link) (firsts []*chain.Part) {
	seen := map[chain.Hash]bool{}
	for i := range l.Parts {
		if p := &l.Parts[i]; !seen[p.Object.Hash] {
			seen[p.Object.Hash] = true
			firsts = append(firsts, p)
		}
	}
	return firsts
}

// dropLeftovers deletes the objects that a killed writer never committed.
func (p *spool) dropLeftovers(ctx context.Context, id uuid.UUID) error {
	if p.store.writerOf(id) == writerAlive {
		return nil
	}
	var leftovers []blob.Entry
	for entry, err := range p.blobs.List(ctx, p.store.layout.Objects(id), "") {
		if err != nil {
			return err
		}
		leftovers = append(leftovers, entry)
	}
	// Whoever wrote those has committed them by now, or is alive, or never will.
	if len(leftovers) == 0 || p.store.writerOf(id) == writerAlive {
		return nil
	}
	for _, err := range p.blobs.List(ctx, p.store.layout.Links(id), "") {
		return err
	}
	for _, entry := range leftovers {
		if err := p.store.removeNear(ctx, entry.Key, entry.Size); err != nil {
			return err
		}
	}
	return nil
}

// dropExpired stops the writer of a recording that the store no longer has, and frees its share of the spool.
func (p *spool) dropExpired(ctx context.Context, id uuid.UUID) error {
	if err := p.store.noteExpired(id); err != nil {
		return err
	}
	// The links go last, since they are what makes the next round look.
	for _, prefix := range []string{p.store.layout.Objects(id), p.store.layout.Links(id)} {
		for entry, err := range p.blobs.List(ctx, prefix, "") {
			if err == nil {
				err = p.store.removeNear(ctx, entry.Key, entry.Size)
			}
			if err != nil {
				return err
			}
		}
	}
	p.store.remark(fmt.Sprintf("recording %s has expired in the store, so what was spooled for it is dropped", id))
	return nil
}
