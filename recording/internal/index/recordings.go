package index

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// A recordingRow is a row of the table of recordings.
type recordingRow struct {
	n                uint32
	id, origin       uuid.UUID
	function         string
	pinned, closed   bool
	started, updated int64
	next             uint64
	head             []byte
	calls            int
}

const selectRecordings = `SELECT n, id, origin, function, pinned, closed, started, updated, next, head, calls FROM recordings `

func (r *recordingRow) fields() []any {
	return []any{&r.n, &r.id, &r.origin, &r.function, &r.pinned, &r.closed, &r.started, &r.updated, &r.next, &r.head, &r.calls}
}

func recordingByID(q querier, id uuid.UUID) (*recordingRow, error) {
	return one[recordingRow](q, selectRecordings+`WHERE id = ?`, idBytes(id))
}

func timeOf(nanoseconds int64) time.Time { return time.Unix(0, nanoseconds).UTC() }

// died reports whether the recording was neither closed, nor is being written.
func (x *Index) died(r *recordingRow) bool {
	if r.closed {
		return false
	}
	if alive, known := x.options.Writing(r.id); known {
		return !alive
	}
	return x.source.outage() == nil && time.Since(timeOf(r.updated)) > x.options.Silence
}

// A Recording is what the index knows of one.
type Recording struct {
	ID, Origin       uuid.UUID
	Function         string
	Pinned           bool
	Started, Updated time.Time
	Closed, Died     bool
	Calls            int // that have ended
}

// Recordings lists those that a query's times, ids and function select, the newest first. They are
// selected if they were being written at any of those times.
func (v *View) Recordings(q *Query) (list []Recording, err error) {
	since, until := q.period()
	rows, err := all[recordingRow](v.db, selectRecordings+`WHERE id BETWEEN ? AND ? AND ?3 IN ('', function) AND started <= ?4
		ORDER BY started DESC, id DESC`, idBytes(q.FirstID), idBytes(q.lastID()), q.Function, until)
	for _, r := range rows {
		if died := v.index.died(r); r.updated >= since || !r.closed && !died {
			list = append(list, Recording{r.id, r.origin, r.function, r.pinned, timeOf(r.started), timeOf(r.updated), r.closed, died, r.calls})
		}
	}
	return list, err
}

// Functions lists those that have a recording.
func (v *View) Functions() ([]string, error) {
	return column[string](v.db, `SELECT DISTINCT function FROM recordings ORDER BY function`)
}

// Span returns when the first and the last listed call started, or zeros.
func (v *View) Span() (first, last time.Time, err error) {
	times, err := column[int64](v.db, `SELECT min(earliest) FROM blocks HAVING count(*) UNION ALL SELECT max(latest) FROM blocks HAVING count(*)`)
	if len(times) != 2 {
		return first, last, err
	}
	return timeOf(times[0]), timeOf(times[1]), err
}

// Manifests reads those of some recordings from the store. One that cannot be read has an error.
func (v *View) Manifests(ctx context.Context, list []Recording) ([]recording.Manifest, []error) {
	manifests, errs := make([]recording.Manifest, len(list)), make([]error, len(list))
	inParallel(len(list), func(i int) { manifests[i], errs[i] = v.manifest(ctx, list[i].ID) })
	return manifests, errs
}

// Manifest brings the index up to date only if that does not know the recording.
func (x *Index) Manifest(ctx context.Context, id uuid.UUID) (m recording.Manifest, err error) {
	x.mu.Lock()
	v := &View{index: x, db: x.db, key: x.key}
	x.mu.Unlock()
	if v.db != nil {
		if known, _ := recordingByID(v.db, id); known != nil {
			return v.manifest(ctx, id)
		}
	}
	err = x.Look(ctx, func(v *View) error {
		m, err = v.manifest(ctx, id)
		return err
	})
	return m, err
}

func (v *View) manifest(ctx context.Context, id uuid.UUID) (m recording.Manifest, err error) {
	if v.key == nil {
		return m, ErrNoKey
	}
	r, err := recordingByID(v.db, id)
	if r == nil {
		return m, cmp.Or(err, ErrNoRecording)
	}
	p, err := one[part](v.db, selectParts+`AND number = 0 AND kind = ?`, r.n, chain.Manifest)
	if err != nil {
		return m, err
	} else if p == nil {
		return m, fmt.Errorf("recording %s is %w: it has no manifest; run `reprise verify`", id, recording.ErrTruncated)
	}
	text, err := v.index.source.chains().ReadPart(ctx, id, &p.Part)
	if err == nil {
		err = json.Unmarshal(text, &m)
	}
	if err != nil {
		return m, fmt.Errorf("cannot read the manifest of recording %s: %w", id, err)
	}
	return m, nil
}
