package store

import (
	"context"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/internal/testimony"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/index"
)

// A Run is events of one log that are all stored.
type Run = index.Run

// A Dossier is a recording, for one who reads much of it. It is for Reprise's own audits.
type Dossier struct {
	RecordingInfo
	view *index.View
}

// Dossiers is like Recordings, the oldest first. They can be read without asking the store for news each time.
func (s *Store) Dossiers(ctx context.Context, f Filter) (dossiers []*Dossier, err error) {
	err = s.look(ctx, func(v *index.View) error {
		list, err := v.Recordings(new(f.query()))
		dossiers = nil
		for _, info := range slices.Backward(s.describeRecordings(ctx, v, list)) {
			dossiers = append(dossiers, &Dossier{*info, v})
		}
		return err
	})
	return dossiers, err
}

// Open is like Store.Recording.
func (d *Dossier) Open(ctx context.Context) (*recording.Recording, error) {
	return d.view.Open(ctx, d.ID)
}

// Runs lists, by log, what is stored from a time on. Each begins up to lead events before that.
func (d *Dossier) Runs(since time.Duration, lead uint64) ([]Run, error) {
	return d.view.Runs(d.ID, since, lead)
}

// Testimonies returns those that overlap a period, in order.
func (d *Dossier) Testimonies(ctx context.Context, since, until time.Duration) (all []*testimony.Testimony, err error) {
	err = d.view.Testimonies(ctx, d.ID, since, until, func(stored []byte) error {
		t, err := testimony.Decode(stored)
		all = append(all, t)
		return err
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}
