package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// A request is given up after requestPatience, plus the time that its bytes take at slowestUpload.
const (
	requestPatience = 30 * time.Second
	slowestUpload   = 32 << 10 // bytes a second
)

var errExpired = errors.New("the recording has expired")

// send uploads a link's objects, and then the link.
func (p *spool) send(ctx context.Context, l *chain.Link) error {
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

// far reads only the backend.
func (s *Store) far() *chain.Reader {
	return &chain.Reader{Layout: s.layout, Keys: s.keys, Backend: s.backend}
}

// checkPlace makes sure that a link goes on from what the backend has, and overwrites no other chain.
func (p *spool) checkPlace(ctx context.Context, l *chain.Link) error {
	if l.Sequence == 0 {
		if err := p.checkKeys(ctx); err != nil {
			return err
		}
	}
	ctx, cancel := patience(ctx, 0)
	defer cancel()
	other, err := p.store.far().Link(ctx, l.Recording, max(l.Sequence, 1)-1)
	switch {
	case errors.Is(err, blob.ErrNotFound) && l.Sequence == 0:
		return nil
	case errors.Is(err, blob.ErrNotFound):
		ts, err := p.store.far().Tombstones(ctx, l.Recording)
		if _, deleted := ts.HoleAt(l.Sequence - 1); err != nil || deleted {
			return err
		} else if ts.Whole() != nil {
			return errExpired
		}
	case err != nil:
		return err
	case other.Hash == l.Hash || other.Hash == l.Previous:
		return nil
	}
	return fmt.Errorf("link %d of recording %s does not go on from what the store has; is the store mounted? To give the spooled part up, remove %s/%s",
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
