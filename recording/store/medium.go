package store

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/index"
)

// Recording opens a recording, which may still be written. It reads each part when that is needed, and
// checks it against the signed chain. ctx bounds only the opening. Close it before the Store.
func (s *Store) Recording(ctx context.Context, id uuid.UUID) (r *recording.Recording, err error) {
	err = s.look(ctx, func(v *index.View) error {
		if r, err = v.Open(ctx, id); errors.Is(err, index.ErrNoRecording) {
			return explainRecordings(v, &Filter{Ref: id.String()})
		}
		return err
	})
	return r, err
}

// Manifest returns that of a recording. It is cheap for one that List has just named.
func (s *Store) Manifest(ctx context.Context, id uuid.UUID) (recording.Manifest, error) {
	m, err := s.index.Manifest(ctx, id)
	if errors.Is(err, index.ErrNoRecording) {
		err = missf("the store has no recording %s", id)
	}
	return m, err
}
