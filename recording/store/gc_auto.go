package store

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/recording/internal/filelock"
)

const (
	autoInterval = 6 * time.Hour
	// tidyInterval is how long a machine leaves GC to others. It has files of its own to tidy.
	tidyInterval = 7 * day
)

// AutoGC runs GC unless one has begun in the last six hours, on this machine or by AutoGC on another.
// It leaves the index alone.
func (s *Store) AutoGC(ctx context.Context, policy Retention) error {
	since := func(t time.Time) time.Duration { return s.now().Sub(t).Abs() }
	here, err := os.Stat(s.stateFile(gcStamp))
	stamped := err == nil
	if held, _ := filelock.Held(s.stateFile(deleterLock)); held || stamped && since(here.ModTime()) < autoInterval {
		return nil
	}
	if s.spool != nil {
		overdue := stamped && since(here.ModTime()) > tidyInterval
		for entry, err := range s.backend.List(ctx, s.layout.Collected(), "") {
			if err != nil {
				return err
			}
			if !overdue && entry.Size == 0 && since(entry.Modified) < autoInterval {
				if !stamped {
					s.stampGC() // from which tidyInterval counts
				}
				return nil
			}
		}
		if err := s.markCollected(ctx, ""); err != nil {
			return err
		}
	}
	_, err = s.collect(ctx, GCOptions{Retention: policy})
	if ctx.Err() != nil {
		os.Remove(s.stateFile(gcStamp)) // so that the next process goes on with it
	}
	if err != nil && s.spool != nil {
		// The turn passes on. This machine may not be allowed to delete, so it overwrites.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = s.markCollected(ctx, "failed")
	}
	return err
}

func (s *Store) markCollected(ctx context.Context, text string) error {
	return s.backend.Put(ctx, s.layout.Collected(), strings.NewReader(text), int64(len(text)))
}

// stampGC may fail, as the disk may be full.
func (s *Store) stampGC() {
	_ = os.MkdirAll(s.stateFile(""), 0o700)
	_ = os.WriteFile(s.stateFile(gcStamp), []byte(s.now().UTC().Format(time.RFC3339)), 0o600)
}
