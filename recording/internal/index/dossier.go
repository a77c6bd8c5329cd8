package index

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// A Run is events of one log that are all stored.
type Run struct {
	Log         uint32
	First, Last uint64
}

// Runs lists those of a recording that reach a time, by log. Each begins at most about lead events earlier.
func (v *View) Runs(id uuid.UUID, since time.Duration, lead uint64) (runs []Run, err error) {
	var run Run
	reached := false
	flush := func() {
		if reached {
			runs = append(runs, run)
		}
	}
	err = v.db.each(`SELECT log, first, count, ends FROM parts INDEXED BY segments
		WHERE kind = 2 AND keyframe = 0 AND recording = (SELECT n FROM recordings WHERE id = ?) ORDER BY log, first`,
		[]any{idBytes(id)}, func(rows *sql.Rows) error {
			var log uint32
			var first, count uint64
			var ends time.Duration
			if err := rows.Scan(&log, &first, &count, &ends); err != nil {
				return err
			}
			if log != run.Log || first != run.Last+1 {
				flush()
				run, reached = Run{Log: log, First: first}, false
			}
			if run.Last = first + count - 1; !reached && ends >= since {
				run.First, reached = max(run.First, first-min(first, lead)), true
			}
			return nil
		})
	flush()
	return runs, err
}

// Testimonies reads those of a recording that overlap a period, in order.
func (v *View) Testimonies(ctx context.Context, id uuid.UUID, since, until time.Duration, visit func([]byte) error) error {
	m := &medium{index: v.index, id: id, ctx: ctx}
	if err := m.attach(v); err != nil {
		return err
	}
	list, err := all[part](v.db, selectParts+`AND kind = ? AND ends >= ? AND first <= ? ORDER BY number`, m.recording.n, chain.Witness, since, until)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(list, 4*parallelReads) {
		contents, errs := make([][]byte, len(batch)), make([]error, len(batch))
		inParallel(len(batch), func(i int) { contents[i], errs[i] = withPart(m, batch[i], m.read) })
		for i, err := range errs {
			if err == nil {
				err = visit(contents[i])
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
