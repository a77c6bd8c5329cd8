package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/index"
)

// candidates is how many of the meanings of a REF are named.
const candidates = 5

// Find returns the invocation, with its timeline, that has ref as its id, or else as its X-Call-Id, or
// else at the start of its id. Of several attempts with one X-Call-Id it returns the latest, and
// remarks on the others. If there is none, the error is ErrNotFound, and says why.
func (s *Store) Find(ctx context.Context, ref string) (found *recording.Invocation, err error) {
	if ref == "" {
		return nil, miss("no call is named; `reprise ls` lists them")
	}
	err = s.look(ctx, func(v *index.View) error {
		search := index.Search{Query: index.Query{Timelines: true}}
		if err := narrowToRef(ctx, v, &search.Query, ref); err != nil {
			return err
		}
		calls, err := collect(ctx, v, &search, candidates+1)
		switch {
		case err != nil:
			return err
		case len(calls) == 0:
			return explain(v, &Filter{Ref: ref}, &search)
		case len(calls) > 1 && search.CallID == "":
			return fmt.Errorf("%q begins the ids of several calls; give more of it:%s", ref, describeCalls(calls))
		case len(calls) > 1:
			s.remark(fmt.Sprintf("taking the latest call with this X-Call-Id, %s; the earlier attempts are:%s", calls[0].ID, describeCalls(calls[1:])))
		}
		found = calls[0]
		return nil
	})
	return found, err
}

func describeCalls(calls []*recording.Invocation) string {
	return lines(calls, func(c *recording.Invocation) string {
		return fmt.Sprintf("%s  %s  %s", c.ID, stamp(c.Started), c.Outcome)
	})
}

func lines[T any](list []T, describe func(T) string) string {
	var text strings.Builder
	for _, item := range limited(list, candidates) {
		text.WriteString("\n  " + describe(item))
	}
	if len(list) > candidates {
		text.WriteString("\n  and more")
	}
	return text.String()
}

// narrowToRef decides what a REF means, whatever else the query asks. A whole id comes first, so that
// no caller can hide a call by sending its id as an X-Call-Id.
func narrowToRef(ctx context.Context, v *index.View, q *index.Query, ref string) error {
	if ref == "" {
		return nil
	}
	first, last, isPrefix := idRange(ref)
	if isPrefix && first == last {
		calls, err := collect(ctx, v, &index.Search{Query: index.Query{FirstID: first, LastID: last}}, 1)
		if err != nil || len(calls) > 0 && calls[0].CallID != ref {
			q.FirstID, q.LastID = first, last
			return err
		}
	}
	if isPrefix {
		calls, err := collect(ctx, v, &index.Search{Query: index.Query{CallID: ref}}, 1)
		if len(calls) == 0 {
			q.FirstID, q.LastID = first, last
			return err
		}
	}
	if q.CallID != "" && q.CallID != ref {
		return miss("a call has only one X-Call-Id, and two are given")
	}
	q.CallID = ref
	return nil
}

// idRange returns the ids that begin with a text, which has all of its hyphens or none.
func idRange(prefix string) (first, last uuid.UUID, ok bool) {
	low, high := uuid.Nil.String(), uuid.Max.String()
	if !strings.Contains(prefix, "-") {
		low, high = strings.ReplaceAll(low, "-", ""), strings.ReplaceAll(high, "-", "")
	}
	if len(prefix) > len(low) {
		return first, last, false
	}
	first, err := uuid.Parse(prefix + low[len(prefix):])
	last, _ = uuid.Parse(prefix + high[len(prefix):])
	return first, last, err == nil && last != uuid.Nil
}

// RecordingInfo describes a recording in a store.
type RecordingInfo struct {
	ID       uuid.UUID
	Function string
	Pinned   bool
	Origin   uuid.UUID // the recording that this is a copy of, if any

	Started time.Time
	Ended   time.Time // zero while it is written
	Died    bool      // its recorder did; Ended is then its last commit
	Calls   int       // that have ended

	Manifest *recording.Manifest // nil if it cannot be read, which is remarked on
}

// Recordings lists those that were being written in a filter's period, the newest first. Of the filter
// it also heeds Ref, as the start of a recording's id, Function and Limit.
func (s *Store) Recordings(ctx context.Context, f Filter) (infos []*RecordingInfo, err error) {
	q, isPrefix := f.query(), true
	if f.Ref != "" {
		q.FirstID, q.LastID, isPrefix = idRange(f.Ref)
	}
	err = s.look(ctx, func(v *index.View) (err error) {
		var list []index.Recording
		if isPrefix {
			list, err = v.Recordings(&q)
		}
		if err == nil && len(list) == 0 && f.Explain {
			return explainRecordings(v, &f)
		}
		infos = s.describeRecordings(ctx, v, limited(list, f.Limit))
		return err
	})
	return infos, err
}

func (s *Store) describeRecordings(ctx context.Context, v *index.View, list []index.Recording) (infos []*RecordingInfo) {
	manifests, errs := v.Manifests(ctx, list)
	var unread error
	for i, r := range list {
		info := &RecordingInfo{ID: r.ID, Function: r.Function, Pinned: r.Pinned, Origin: r.Origin, Started: r.Started, Died: r.Died, Calls: r.Calls}
		if r.Closed || r.Died {
			info.Ended = r.Updated
		}
		if errs[i] == nil {
			info.Manifest = &manifests[i]
		} else {
			unread = errs[i]
		}
		infos = append(infos, info)
	}
	if unread != nil {
		s.remark(unread.Error())
	}
	return infos
}

// FindRecording returns the recording whose id begins with ref. If there is none, the error is
// ErrNotFound, and says why.
func (s *Store) FindRecording(ctx context.Context, ref string) (*RecordingInfo, error) {
	if ref == "" {
		return nil, miss("no recording is named; `reprise ls --recordings` lists them")
	}
	infos, err := s.Recordings(ctx, Filter{Ref: ref, Limit: candidates + 1, Explain: true})
	switch {
	case err != nil:
		return nil, err
	case len(infos) > 1:
		return nil, fmt.Errorf("%q begins the ids of several recordings; give more of it:%s", ref, lines(infos, func(r *RecordingInfo) string {
			return fmt.Sprintf("%s  %s  %q", r.ID, stamp(r.Started), r.Function)
		}))
	}
	return infos[0], nil
}
