package export

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

// OtherCalls counts the stored calls whose data an invocation's process may hold: those that reached
// it before the invocation ended, and those that reached its ancestors before it was forked.
func OtherCalls(ctx context.Context, s *store.Store, r *recording.Recording, inv *recording.Invocation) (count int, _ error) {
	upTo := map[uint32]uint64{inv.Log: inv.LastEvent}
	for log := inv.Log; len(upTo) <= maxAncestors; {
		origin, err := r.Origin(log, 1)
		if err != nil || origin.Opening != parts.AtFork || upTo[origin.Parent] != 0 {
			break // the fork may have expired, and the calls before it too
		}
		log, upTo[origin.Parent] = origin.Parent, origin.ParentEvent
	}
	for other, err := range s.List(ctx, store.Filter{Recording: inv.Recording}) {
		if err != nil {
			return 0, err
		}
		if last, ok := upTo[other.Log]; ok && other.ID != inv.ID && other.Request.First <= last {
			count++
		}
	}
	return count, nil
}

// ImportOptions adjusts an import.
type ImportOptions struct {
	Pin bool // the invocation does not expire
}

// An Imported says where an invocation lies in a store.
type Imported struct {
	Recording uuid.UUID
	Pinned    bool
	Known     bool  // it was there already, and nothing was added
	Unsent    error // as a store.Writer gives it
}

// Import puts the file's invocation into a store, as a recording of its own, unless one with its id
// is there and replays.
func (f *File) Import(ctx context.Context, s *store.Store, o ImportOptions) (Imported, error) {
	if found, err := find(ctx, s, f.Invocation.ID, o.Pin); err != nil || found.Known {
		return found, err
	}
	c := &copier{from: f.Recording}
	if err := f.check(c); err != nil {
		return Imported{}, err
	}
	inv, m := *f.Invocation, f.Recording.Manifest
	inv.Recording, m.Excerpt.FirstEvents = uuid.Must(uuid.NewV7()), nil
	sink, err := s.Append(store.Subject{ID: inv.Recording, Function: inv.Function, Manifest: m, Pinned: o.Pin, Origin: m.Excerpt.Of})
	if err != nil {
		return Imported{}, err
	}
	// The invocation is in the last commit, so an import that is cut short lists nothing.
	if err := c.fromOrigin(recording.NewWriter(sink), &inv); err != nil {
		sink.Drop()
		return Imported{}, err
	}
	sink.AddInvocation(&inv)
	if err := sink.Close(); err != nil {
		return Imported{}, err
	}
	// A node that only records cannot look, which is no fault.
	if stored, err := s.Find(ctx, inv.ID.String()); err == nil && stored.ID == inv.ID && stored.Missing != "" {
		return Imported{}, fmt.Errorf("the store does not take invocation %s: %s", inv.ID, printable.Text(stored.Missing))
	}
	return Imported{Recording: inv.Recording, Pinned: o.Pin, Unsent: sink.Unsent()}, nil
}

// find looks for a copy that makes another needless.
func find(ctx context.Context, s *store.Store, id uuid.UUID, pinned bool) (Imported, error) {
	inv, err := s.Find(ctx, id.String())
	if errors.Is(err, store.ErrNotFound) || err == nil && (inv.ID != id || inv.Missing != "") {
		return Imported{}, nil
	} else if err != nil {
		return Imported{}, err
	}
	info, err := s.FindRecording(ctx, inv.Recording.String())
	if err != nil || pinned && !info.Pinned {
		return Imported{}, err
	}
	return Imported{Recording: info.ID, Pinned: info.Pinned, Known: true}, nil
}

// Pin exports an invocation and imports it, pinned. Nothing lies in the clear on the way. The Report
// is empty if it was pinned already.
func Pin(ctx context.Context, s *store.Store, r *recording.Recording, inv *recording.Invocation, o Options) (Imported, Report, error) {
	if found, err := find(ctx, s, inv.ID, true); err != nil || found.Known {
		return found, Report{}, err
	}
	if inv.Outcome == recording.OutcomeRunning {
		return Imported{}, Report{}, fmt.Errorf("invocation %s is still running: pin it when it has ended, "+
			"or save what there is with `reprise export`", inv.ID)
	}
	storage, err := newScratch()
	if err != nil {
		return Imported{}, Report{}, err
	}
	defer storage.close()
	report, err := Write(storage, r, inv, o)
	if err != nil {
		return Imported{}, report, err
	}
	f, err := Open(storage, report.Size, "the copy to be pinned")
	if err != nil {
		return Imported{}, report, err
	}
	defer f.Recording.Close()
	imported, err := f.Import(ctx, s, ImportOptions{Pin: true})
	return imported, report, err
}
