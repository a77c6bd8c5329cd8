package index

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// A recordingView tells which events of a recording a replay can reach.
//
// A mark is a segment that has an opening, or whose predecessor is not stored. From one mark to the
// next, a stretch, all events have the same origin. So no question needs more than a few rows.
type recordingView struct {
	*recordingRow
	view       *View
	tombstones chain.Tombstones
	stretches  map[uint32]*stretch // for each log, the last that was asked about
}

type stretch struct {
	first, end uint64 // its events are before end
	origin     parts.Origin
	obstacle   obstacle // if there is no origin
	continued  bool     // by the next stretch, with no gap and nothing lost
}

// An obstacle says why something cannot be replayed. It is empty if it can.
type obstacle string

const (
	expired   obstacle = "the events that lead up to it have expired"
	afterGap  obstacle = "no keyframe lies between it and a gap in the recording"
	inGap     obstacle = "the recording has a gap before its end"
	notStored obstacle = "its events are not in the store"
)

func erased(t *chain.Tombstone) obstacle {
	return obstacle("its events were erased on " + t.Time.UTC().Format(time.RFC3339))
}

// recording gives nil if there is none.
func (v *View) recording(n uint32) (*recordingView, error) {
	const maxKept = 4096
	if r, ok := v.recordings[n]; ok {
		return r, nil
	}
	row, err := one[recordingRow](v.db, selectRecordings+`WHERE n = ?`, n)
	if row == nil {
		return nil, err
	}
	r := &recordingView{recordingRow: row, view: v, stretches: map[uint32]*stretch{}}
	if r.tombstones, err = v.index.tombstones(v.db, row.id); err != nil {
		return nil, err
	}
	if len(v.recordings) >= maxKept {
		clear(v.recordings)
	}
	v.recordings[n] = r
	return r, nil
}

// lastOf returns the last segment or mark of a log that begins no later than an event, or nil.
func (r *recordingView) lastOf(selection string, log uint32, event uint64) (*part, error) {
	return one[part](r.view.db, selection+`AND log = ? AND first <= ? ORDER BY first DESC`, r.n, 0, log, stored(event))
}

// absence says why an event is not stored.
func (r *recordingView) absence(log uint32, event uint64) obstacle {
	if t := r.tombstones.Erasing(log, event); t != nil {
		return erased(t)
	}
	for _, t := range r.tombstones {
		if t.Reason == chain.Expired {
			return expired
		}
	}
	return notStored
}

// stretchAt gives nil if the event is not stored.
func (r *recordingView) stretchAt(log uint32, event uint64) (*stretch, error) {
	if s := r.stretches[log]; s != nil && s.first <= event && event < s.end {
		return s, nil
	}
	mark, err := r.lastOf(selectMarks, log, event)
	if mark == nil {
		return nil, err
	}
	next, err := one[part](r.view.db, selectMarks+`AND log = ? AND first > ? ORDER BY first`, r.n, 0, log, mark.first)
	if err != nil {
		return nil, err
	}
	s, limit := &stretch{first: mark.first}, uint64(math.MaxUint64)
	if next != nil {
		limit, s.continued = next.first-1, !next.broken && next.opening != parts.AtGap
	}
	last, err := r.lastOf(selectSegments, log, limit)
	if last == nil || event >= last.next() {
		return nil, err
	}
	s.end = last.next()
	if s.origin, s.obstacle, err = r.originAt(mark); err != nil {
		return nil, err
	}
	r.stretches[log] = s
	return s, nil
}

// originAt goes back from a mark, past keyframes that are not whole.
func (r *recordingView) originAt(mark *part) (origin parts.Origin, _ obstacle, err error) {
	for log := mark.Log; mark != nil; mark, err = r.lastOf(selectMarks, log, mark.first-1) {
		origin = parts.Origin{Event: mark.first, Opening: mark.opening}
		switch mark.opening {
		case parts.AtStart:
			return origin, "", nil
		case parts.AtFork:
			return r.originOfChild(log, origin)
		case parts.AtGap:
			return origin, afterGap, nil
		case parts.AtKeyframe:
			origin.Keyframe = mark.names
			if whole, err := r.hasKeyframe(log, mark.names); err != nil || whole {
				return origin, "", err
			}
		}
		if mark.broken || mark.first == 0 {
			return origin, r.absence(log, mark.first-1), nil
		}
	}
	return origin, notStored, err
}

func (r *recordingView) hasKeyframe(log, keyframe uint32) (bool, error) {
	last, err := one[part](r.view.db, selectSegments+`AND log = ? ORDER BY first DESC`, r.n, keyframe, log)
	if last == nil || !last.last {
		return false, err
	}
	broken, err := one[part](r.view.db, selectMarks+`AND log = ? AND broken`, r.n, keyframe, log)
	return broken == nil, err
}

type parent parts.Origin

func (p *parent) fields() []any { return []any{&p.Parent, &p.ParentEvent} }

func (r *recordingView) originOfChild(log uint32, origin parts.Origin) (parts.Origin, obstacle, error) {
	// A parent has the lower number, which also ends the recursion.
	p, err := one[parent](r.view.db, `SELECT parent, event FROM children WHERE recording = ? AND log = ? AND parent < log`, r.n, log)
	if p == nil {
		if why := r.absence(log, 0); why != notStored {
			return origin, why, err
		}
		return origin, afterGap, err
	}
	origin.Parent, origin.ParentEvent = p.Parent, p.ParentEvent
	_, why, err := r.reach(p.Parent, p.ParentEvent, p.ParentEvent)
	return origin, why, err
}

// reach returns the origin of the event first, if a replay from there gets as far as last.
func (r *recordingView) reach(log uint32, first, last uint64) (origin parts.Origin, _ obstacle, err error) {
	if t := r.tombstones.Erasing(log, last); t != nil {
		return origin, erased(t), nil
	}
	s, err := r.stretchAt(log, first)
	if s == nil {
		return origin, r.absence(log, first), err
	}
	if origin = s.origin; s.obstacle != "" {
		return origin, s.obstacle, nil
	}
	for s != nil && s.continued && last >= s.end {
		s, err = r.stretchAt(log, s.end)
	}
	if s != nil && last < s.end {
		return origin, "", nil
	}
	if gap, gapErr := r.gapAfter(log, first); gap != nil && gap.first <= last || gapErr != nil {
		return origin, inGap, errors.Join(err, gapErr)
	}
	return origin, r.absence(log, last), err
}

func (r *recordingView) gapAfter(log uint32, event uint64) (*part, error) {
	return one[part](r.view.db, selectMarks+`AND log = ? AND first > ? AND opening = ? ORDER BY first`, r.n, 0, log, stored(event), parts.AtGap)
}

// settle adds to a catalog's entry what has become known since it was written.
func (r *recordingView) settle(call *recording.Invocation) error {
	call.Recording, call.Function = r.id, r.function
	if call.Missing == "" {
		first := max(call.Request.First, 1)
		_, why, err := r.reach(call.Log, first, max(first, call.LastEvent))
		if call.Missing = string(why); err != nil {
			return err
		}
	}
	if call.Outcome != recording.OutcomeRunning {
		return nil
	}
	why, err := r.abandoned(call)
	if why == "" {
		call.Duration = max(call.Duration, time.Since(call.Started))
	} else {
		call.Outcome, call.Detail = recording.OutcomeUnknown, why
	}
	return err
}

// abandoned says why the end of a running call will never be listed, if that is so.
func (r *recordingView) abandoned(call *recording.Invocation) (string, error) {
	i, err := one[interruption](r.view.db, selectInterruptions+`WHERE recording = ? AND log = ? AND began >= ? ORDER BY began`,
		r.n, call.Log, call.Started.UnixNano())
	if i != nil {
		reason, err := r.view.reasonOf(i)
		return fmt.Sprintf("recording was interrupted while it ran: %s", reason), err
	}
	gap, gapErr := r.gapAfter(call.Log, call.Request.First)
	last, lastErr := r.lastOf(selectSegments, call.Log, math.MaxUint64)
	switch err = errors.Join(err, gapErr, lastErr); {
	case gap != nil:
		return "recording was interrupted while it ran", err
	case r.tombstones.Erasing(call.Log, math.MaxUint64) != nil:
		return "the rest of its log was erased", err
	case r.closed || last != nil && last.last:
		return "its log ended while it ran", err
	case r.view.index.died(r.recordingRow):
		return death, err
	}
	return "", err
}
