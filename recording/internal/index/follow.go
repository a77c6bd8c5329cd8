package index

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// batchParts bounds the memory and the time of one transaction.
const batchParts = 1024

// follow mirrors the new tombstones and links.
func (v *View) follow(ctx context.Context, urgent bool) error {
	patience := longPatience
	if knowsAny, err := value[bool](v.db, `SELECT 1 FROM recordings LIMIT 1`); err != nil {
		return err
	} else if knowsAny && urgent {
		patience = shortPatience
	}
	v.index.source.retry()
	damaged, err := v.followOnce(ctx, patience, urgent && !v.index.dormantAreDue())
	if err == nil && len(damaged) > 0 { // or else gc has deleted something since its tombstones were listed
		damaged, err = v.followOnce(ctx, patience, false)
	}
	if len(damaged) > 3 {
		damaged = append(damaged[:2], fmt.Errorf("%d more recordings cannot be read to their end; run `reprise verify`", len(damaged)-2))
	}
	v.Caveats = append(v.Caveats, damaged...)
	return err
}

func (v *View) followOnce(ctx context.Context, patience time.Duration, skipDormant bool) (damaged []error, err error) {
	if damaged, err = v.followTombstones(ctx, patience); err != nil {
		return nil, err
	}
	ids, err := v.openRecordings(ctx)
	if err != nil {
		return nil, err
	}
	if skipDormant {
		if ids, err = v.withoutDormant(ids); err != nil {
			return nil, err
		}
	}
	problems, failures := make([]error, len(ids)), make([]error, len(ids))
	inParallel(len(ids), func(i int) { problems[i], failures[i] = v.followChain(ctx, ids[i]) })
	for i, problem := range problems {
		if failures[i] != nil {
			return nil, failures[i]
		}
		if problem != nil {
			damaged = append(damaged, fmt.Errorf("recording %s cannot be read to its end: %w", ids[i], problem))
		}
	}
	return damaged, nil
}

// openRecordings returns those that may have new links. It forgets those that the store no longer has.
func (v *View) openRecordings(ctx context.Context) ([]uuid.UUID, error) {
	closed := map[uuid.UUID]bool{} // read first, or else one that another process adds would seem to be gone
	err := v.db.each(`SELECT id, closed FROM recordings`, nil, func(rows *sql.Rows) error {
		var id uuid.UUID
		var isClosed bool
		err := rows.Scan(&id, &isClosed)
		closed[id] = isClosed
		return err
	})
	if err != nil {
		return nil, err
	}
	source := &v.index.source
	ids, listErr := source.chains().Recordings(ctx)
	source.isOutage(ctx, listErr)
	ids = slices.DeleteFunc(ids, func(id uuid.UUID) bool {
		defer delete(closed, id)
		return closed[id]
	})
	if listErr != nil || len(closed) == 0 {
		return ids, nil
	}
	return ids, v.remove(func(r *remover) error {
		for id := range closed {
			if err := r.recording(id); err != nil {
				return err
			}
		}
		return nil
	})
}

// followChain returns what is wrong with the chain apart from a failure of the index.
func (v *View) followChain(ctx context.Context, id uuid.UUID) (problem, err error) {
	r, err := recordingByID(v.db, id)
	if err != nil {
		return nil, err
	}
	var at chain.Position
	if r != nil {
		at.Sequence = r.next
		copy(at.Previous[:], r.head)
	}
	tombstones, err := v.index.tombstones(v.db, id)
	if err != nil {
		return nil, err
	}
	var batch []*chain.Link
	size := 0
	for link, err := range v.index.source.chains().Links(ctx, id, at, tombstones) {
		if err != nil {
			if !v.index.source.isOutage(ctx, err) {
				problem = err
			}
			break
		}
		if batch, size = append(batch, link), size+1+len(link.Parts); size >= batchParts {
			if err := v.addLinks(id, at, batch); err != nil {
				return nil, err
			}
			at, batch, size = link.After(), nil, 0
		}
	}
	return problem, v.addLinks(id, at, batch)
}

// addLinks skips those that another process has added meanwhile, and heeds the tombstones that it has.
func (v *View) addLinks(id uuid.UUID, from chain.Position, links []*chain.Link) error {
	if len(links) == 0 {
		return nil
	}
	return v.db.write(func(t *tx) error {
		tombstones, err := v.index.tombstones(t, id)
		if err != nil || tombstones.Whole() != nil {
			return err
		}
		if h := links[0].Header; h != nil {
			err = t.exec(`INSERT OR IGNORE INTO recordings VALUES (NULL, ?, ?, ?, ?, ?, 0, 0, 0, x'', 0)`,
				idBytes(id), h.Function, h.Pinned, idBytes(h.Origin), h.Started.UnixNano())
		}
		r, findErr := recordingByID(t, id)
		last := links[len(links)-1]
		if err = errors.Join(err, findErr); err != nil || r == nil || r.next < from.Sequence || last.Sequence < r.next {
			return err
		}
		for _, link := range links {
			standing := tombstones.Apply(link).Parts
			for i := 0; i < len(standing) && link.Sequence >= r.next; i++ {
				if err := addPart(t, r.n, link.Sequence, &standing[i]); err != nil {
					return err
				}
			}
		}
		return t.exec(`UPDATE recordings SET updated = ?, closed = ?, next = ?, head = ? WHERE n = ?`,
			last.Time.UnixNano(), last.Closed, last.Sequence+1, last.Hash[:], r.n)
	})
}
