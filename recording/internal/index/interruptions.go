package index

import (
	"cmp"
	"math"
	"slices"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// A writer that cannot store anything lets go of its recording, just as one that is killed.
const death = "the recorder died, or cannot write to the store"

var reasonLabel = []byte("reason")

// An interruption is a row of the table of that name.
type interruption struct {
	recording, log uint32
	began, ended   int64
	reason         []byte
}

const selectInterruptions = `SELECT recording, log, began, ended, reason FROM interruptions `

func (i *interruption) fields() []any {
	return []any{&i.recording, &i.log, &i.began, &i.ended, &i.reason}
}

func (v *View) addInterruptions(t *tx, c fetchedCatalog) error {
	for _, i := range c.table.Interruptions() {
		var ended int64
		if !i.Until.IsZero() {
			ended = i.Until.UnixNano()
		}
		err := t.exec(`INSERT INTO interruptions VALUES (?, ?, ?, ?, ?, ?)
			ON CONFLICT DO UPDATE SET ended = ?4, catalog = ?5, reason = ?6 WHERE catalog <= ?5`,
			c.recording, i.Log, i.From.UnixNano(), ended, c.n, v.key.Seal(nil, nil, []byte(i.Reason), reasonLabel))
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *View) reasonOf(i *interruption) (string, error) {
	reason, err := v.key.Open(nil, nil, i.reason, reasonLabel)
	if err != nil {
		return "", errDamaged
	}
	return string(reason), nil
}

// Interruptions lists those that a query's times, function and recording select, the newest first.
// The death of a recorder is one.
func (v *View) Interruptions(q *Query) ([]recording.Interruption, error) {
	if v.key == nil {
		return nil, ErrNoKey
	}
	since, until := q.period()
	list, err := v.deaths()
	if err != nil {
		return nil, err
	}
	rows, err := all[interruption](v.db, selectInterruptions+`WHERE began <= ? AND (ended = 0 OR ended >= ?)`, until, since)
	for _, row := range rows {
		r, err := v.recording(row.recording)
		if r == nil {
			if err != nil {
				return nil, err
			}
			continue
		}
		i, err := r.interruption(row)
		if list = append(list, i); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(list, func(a, b recording.Interruption) int { return b.From.Compare(a.From) })
	return slices.DeleteFunc(list, func(i recording.Interruption) bool {
		return i.From.UnixNano() > until || !i.Until.IsZero() && i.Until.UnixNano() < since ||
			cmp.Or(q.Function, i.Function) != i.Function || cmp.Or(q.Recording, i.Recording) != i.Recording
	}), err
}

func (r *recordingView) interruption(row *interruption) (i recording.Interruption, err error) {
	i = recording.Interruption{Function: r.function, Recording: r.id, Log: row.log, From: timeOf(row.began)}
	if row.ended == 0 {
		if row.ended, err = r.inferEnd(row); err != nil {
			return i, err
		}
	}
	if row.ended != 0 {
		i.Until = timeOf(max(row.began, row.ended))
	}
	i.Reason, err = r.view.reasonOf(row)
	return i, err
}

// inferEnd is for an interruption whose supervisor was killed before it could list the end.
func (r *recordingView) inferEnd(i *interruption) (int64, error) {
	next, err := one[interruption](r.view.db, selectInterruptions+`WHERE recording = ? AND log = ? AND began > ? ORDER BY began`, r.n, i.log, i.began)
	if next != nil {
		return next.began, nil
	}
	last, lastErr := r.lastOf(selectSegments, i.log, math.MaxUint64)
	switch {
	case last != nil && last.last:
		return r.started + last.ends, err
	case r.closed:
		return r.updated, err
	case r.view.index.died(r.recordingRow):
		return r.view.storedUntil(r.recordingRow)
	}
	return 0, cmp.Or(err, lastErr)
}

// storedUntil returns the time of a recording's last event, which may be well before its last link's.
func (v *View) storedUntil(r *recordingRow) (int64, error) {
	until := r.started
	last, err := one[part](v.db, selectParts+`AND kind = ? AND keyframe = 0 ORDER BY number DESC`, r.n, chain.Segment)
	if last != nil {
		until += last.ends
	}
	gap, gapErr := one[interruption](v.db, selectInterruptions+`WHERE recording = ? ORDER BY began DESC`, r.n)
	if gap != nil {
		until = max(until, gap.began)
	}
	return until, cmp.Or(err, gapErr)
}

// deaths last from a recording's last event until its function is recorded again.
func (v *View) deaths() (list []recording.Interruption, err error) {
	open, err := all[recordingRow](v.db, selectRecordings+`WHERE NOT closed`)
	for _, r := range open {
		if !v.index.died(r) {
			continue
		}
		from, err := v.storedUntil(r)
		if err != nil {
			return nil, err
		}
		reason := cmp.Or(v.index.options.Stall(r.id), death)
		i := recording.Interruption{Function: r.function, Recording: r.id, From: timeOf(from), Reason: reason}
		next, err := one[recordingRow](v.db, selectRecordings+`WHERE function = ? AND started > ? ORDER BY started`, r.function, r.updated)
		if err != nil {
			return nil, err
		} else if next != nil {
			i.Until = timeOf(next.started)
		}
		list = append(list, i)
	}
	return list, err
}
