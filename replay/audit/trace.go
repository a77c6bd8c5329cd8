package audit

import (
	"fmt"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/audit/internal/conduct"
	"github.com/reprise-faas/reprise/replay/audit/internal/lineage"
)

const (
	maxLinks     = 200 // in each direction
	maxFunctions = 8   // whose logs are read for one call
)

// trace reads as much as is needed to follow a call's links. Timelines tell of objects and requests, and are
// cheap enough to read for all functions. Only logs tell of files, so those are read around each call that is reached.
func (in *inquiry) trace() error {
	if err := in.sketch(); err != nil {
		return err
	}
	for len(in.functions) < maxFunctions {
		episodes := in.episodes()
		subject := slices.IndexFunc(episodes, in.wanted)
		if subject < 0 {
			return fmt.Errorf("the call's recording cannot be read: %w; run `reprise verify`", store.ErrNotFound)
		}
		next := in.firstUnread(in.follow(lineage.Find(episodes), episodes[subject]))
		if next == nil {
			break
		} else if err := in.studyAround(next.Call); err != nil {
			return err
		}
	}
	for _, f := range in.functions {
		if !f.since.IsZero() || !f.until.IsZero() {
			in.doubts[fmt.Sprintf("the files of %s were followed only from %s to %s; --since and --until widen that",
				f.name, edgeText(f.since, "its first call"), edgeText(f.until, "its last"))]++
		}
	}
	return nil
}

func edgeText(t time.Time, otherwise string) string {
	if t.IsZero() {
		return otherwise
	}
	return t.UTC().Format(time.RFC3339)
}

func (in *inquiry) sketch() error {
	mayLink := func(m recording.Moment) bool { return m.Object != nil || m.Kind == recording.MomentHTTP }
	for call, err := range in.store.List(in.ctx, store.Filter{Timelines: true}) {
		switch {
		case err != nil:
			return err
		case len(in.sketches) == maxCalls/2:
			in.doubts["objects and requests were followed only back to "+edgeText(call.Started, "")]++
			return nil
		case call.Parent != [16]byte{} || slices.ContainsFunc(call.Timeline, mayLink):
			source := &conduct.Source{ID: call.Recording, Function: call.Function, Manifest: recording.Manifest{Started: call.Started}}
			in.sketches = append(in.sketches, conduct.NewEpisode(source, call))
		}
	}
	return nil
}

// follow returns the links that lead to an episode, and those that lead away from it.
func (in *inquiry) follow(links []lineage.Link, e *conduct.Episode) (found []lineage.Link) {
	for _, forwards := range []bool{false, true} {
		some, more := lineage.Follow(links, e, forwards, maxLinks)
		if found = append(found, some...); more {
			in.doubts[fmt.Sprintf("only the nearest %d links in each direction are followed; audit the furthest call for more", maxLinks)] = 1
		}
	}
	return found
}

func (in *inquiry) firstUnread(links []lineage.Link) *conduct.Episode {
	for _, l := range links {
		for _, e := range []*conduct.Episode{l.Cause, l.Effect} {
			if !slices.ContainsFunc(in.functions, func(f *function) bool { return f.name == e.Source.Function }) {
				return e
			}
		}
	}
	return nil
}
