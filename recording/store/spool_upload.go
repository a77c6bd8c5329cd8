package store

import (
	"bytes"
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
	// A request is given up after requestPatience, plus the time that its bytes take at slowestUpload.
	requestPatience = 30 * time.Second
	slowestUpload   = 32 << 10 // bytes a second
)

// near reads the spool alone.
func (p *spool) near() *chain.Reader {
	return &chain.Reader{Layout: p.store.layout, Keys: p.store.keys, Backend: p.blobs}
}

// uploadRound gives each spooled recording a turn, the newest first. One that fails holds up no other.
func (p *spool) uploadRound(ctx context.Context) (moved bool, failure error) {
	ids, err := p.near().Recordings(ctx)
	if err != nil {
		return false, err
	}
	for _, id := range slices.Backward(ids) {
		lock, err := filelock.Try(p.store.stateFile(id.String() + uploaderLock))
		if err == nil {
			var n int
			n, err = p.uploadSome(ctx, id)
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
		n, err := p.uploadSome(ctx, id)
		if lock.Remove(); err != nil || n < uploadBatch {
			return err
		}
	}
	return nil
}

// uploadSome uploads a batch of links, and returns how many. The caller has the uploader's lock.
func (p *spool) uploadSome(ctx context.Context, id uuid.UUID) (n int, err error) {
	name := p.store.stateFile(id.String() + uploadedTip)
	t, err := loadTip(name)
	if err != nil {
		return 0, err
	}
	var sent []*chain.Link
	var failure error
	for entry, err := range p.blobs.List(ctx, p.store.layout.Links(id), "") {
		var l *chain.Link
		if sequence, ok := chain.SequenceOf(entry.Key); err == nil && !ok {
			continue
		} else if err == nil {
			l, err = p.near().Link(ctx, id, sequence)
		}
		// Links before the tip are left from an uploader that was killed.
		if err == nil && l.Sequence >= t.Next.Sequence {
			if err = p.send(ctx, l, t.Next); err == nil {
				t.advance(l)
			}
		}
		if failure = err; err != nil {
			break
		}
		if sent = append(sent, l); len(sent) == uploadBatch {
			break
		}
	}
	if len(sent) > 0 {
		if err := p.retire(ctx, t, name, sent); err != nil {
			return 0, err
		}
	}
	if failure == nil && len(sent) < uploadBatch {
		failure = p.dropLeftovers(ctx, id)
	}
	return len(sent), failure
}

// retire takes uploaded links out of the spool. The tip is saved first, for a writer that resumes.
// Objects need not wait for that, and on a full disk they make the room for it.
func (p *spool) retire(ctx context.Context, t *tip, name string, sent []*chain.Link) error {
	ctx = context.WithoutCancel(ctx)
	for _, l := range sent {
		for _, part := range objectsOf(l) {
			if err := p.remove(ctx, p.store.layout.Spooled(l.Recording, part.Object), part.Object.Size); err != nil {
				return err
			}
		}
	}
	if err := t.save(name); err != nil {
		return err
	}
	for _, l := range sent {
		if err := p.remove(ctx, p.store.layout.Link(l.Recording, l.Sequence), l.Size); err != nil {
			return err
		}
	}
	return nil
}

func (p *spool) remove(ctx context.Context, key string, size int64) error {
	content, err := p.blobs.Get(ctx, key)
	if errors.Is(err, blob.ErrNotFound) {
		return nil
	} else if err == nil {
		content.Close()
		p.used.Add(-occupied(size))
	}
	return p.blobs.Delete(ctx, key)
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

// send uploads a link's objects, and then the link.
func (p *spool) send(ctx context.Context, l *chain.Link, next chain.Position) error {
	if err := p.checkPlace(ctx, l, next); err != nil {
		return err
	}
	for _, part := range objectsOf(l) {
		if err := p.sendObject(ctx, l.Recording, part); err != nil {
			return err
		}
	}
	key := p.store.layout.Link(l.Recording, l.Sequence)
	stored, err := blob.Read(ctx, p.blobs, key, l.Size)
	if err != nil {
		return err
	}
	ctx, cancel := patience(ctx, l.Size)
	defer cancel()
	return p.store.backend.Put(ctx, key, bytes.NewReader(stored), l.Size)
}

// checkPlace makes sure that a link goes on from what the backend has, and overwrites no other chain.
func (p *spool) checkPlace(ctx context.Context, l *chain.Link, next chain.Position) error {
	if l.Sequence > 0 && l.Sequence == next.Sequence && l.Previous == next.Previous {
		return nil
	}
	ctx, cancel := patience(ctx, 0)
	defer cancel()
	far := &chain.Reader{Layout: p.store.layout, Keys: p.store.keys, Backend: p.store.backend}
	other, err := far.Link(ctx, l.Recording, max(l.Sequence, 1)-1)
	switch {
	case errors.Is(err, blob.ErrNotFound) && l.Sequence == 0:
		return nil
	case err != nil && !errors.Is(err, blob.ErrNotFound):
		return err
	case err == nil && (other.Hash == l.Hash || other.Hash == l.Previous):
		return nil
	}
	return fmt.Errorf("link %d of recording %s does not go on from what the store has; to give the spooled part up, remove %s/%s",
		l.Sequence, l.Recording, p.store.config.local("spool"), p.store.layout.Chain(l.Recording))
}

func (p *spool) sendObject(ctx context.Context, id uuid.UUID, part *chain.Part) error {
	ctx, cancel := patience(ctx, part.Object.Size)
	defer cancel()
	content, err := p.blobs.Get(ctx, p.store.layout.Spooled(id, part.Object))
	if errors.Is(err, blob.ErrNotFound) {
		return nil // it is a copy that the store had, or was uploaded, or erased
	} else if err != nil {
		return err
	}
	defer content.Close()
	if part.Object.Common {
		if err := p.store.claim(ctx, id, part.File); err != nil {
			return err
		}
	}
	return p.store.backend.Put(ctx, p.store.layout.Object(id, part), content, part.Object.Size)
}

func patience(ctx context.Context, size int64) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, requestPatience+time.Duration(size/slowestUpload)*time.Second)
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
		if err := p.remove(ctx, entry.Key, entry.Size); err != nil {
			return err
		}
	}
	return nil
}
