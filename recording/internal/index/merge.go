package index

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/catalog"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// The most that one transaction merges, unless a single catalog has more.
const (
	batchCatalogs = 512
	batchEntries  = 2 * blockRows
	batchSealed   = 1 << 20
)

// The states of a catalog.
const (
	merged = iota
	loose
	unreadable
)

// retried is how many of the unreadable catalogs are tried again each time.
const retried = 8

// A looseCatalog is one that has yet to be merged.
type looseCatalog struct {
	n, recording uint32
	recordingID  uuid.UUID
	lastID       uuid.UUID
	entries      int
	part         chain.Part

	table *catalog.Table // once it is fetched, unless there is an err
	err   error
}

const selectCatalogs = `SELECT c.n, c.recording, r.id, c.last_id, c.entries, p.location
	FROM catalogs AS c CROSS JOIN recordings AS r ON r.n = c.recording
	CROSS JOIN parts AS p ON p.recording = c.recording AND p.number = c.number WHERE state > 0 `

func (c *looseCatalog) fields() []any {
	return []any{&c.n, &c.recording, &c.recordingID, &c.lastID, &c.entries, (*location)(&c.part)}
}

// merge moves the entries of loose catalogs into blocks. It goes by id, so that few are written twice.
func (v *View) merge(ctx context.Context) error {
	if v.key == nil {
		return nil
	}
	w := &rewriter{view: v}
	var problem error
	for state, limit := range [...]int{loose: batchCatalogs, unreadable: retried} {
		for after := new(looseCatalog); limit > 0 && ctx.Err() == nil; {
			next, err := all[looseCatalog](v.db, selectCatalogs+`AND state = ? AND (last_id, c.n) > (?, ?) ORDER BY last_id, c.n LIMIT ?`,
				state, idBytes(after.lastID), after.n, limit)
			if err != nil {
				return err
			}
			more, err := v.mergeAll(ctx, w, next, &problem)
			if err != nil {
				return err
			}
			if len(next) < limit || state == unreadable && !more {
				break
			}
			after = next[len(next)-1]
		}
	}
	if problem == nil {
		return nil
	}
	calls, err := value[int](v.db, `SELECT coalesce(sum(ended), 0) FROM catalogs WHERE state > 0 AND state = 2`)
	v.Caveats = append(v.Caveats, fmt.Errorf("calls are left out (%d), since their catalogs cannot be read: %w", calls, problem))
	return err
}

// mergeAll reports whether any catalog could be read, and notes why one could not.
func (v *View) mergeAll(ctx context.Context, w *rewriter, catalogs []*looseCatalog, problem *error) (read bool, err error) {
	for len(catalogs) > 0 {
		n, entries, size := 0, 0, int64(0)
		for ; n < len(catalogs) && entries < batchEntries && size < batchSealed; n++ {
			entries, size = entries+catalogs[n].entries, size+catalogs[n].part.Size
		}
		batch := slices.Clone(catalogs[:n])
		catalogs = catalogs[n:]
		inParallel(n, func(i int) {
			c := *batch[i] // a copy, so that its table goes with the batch
			c.table, c.err = v.fetch(ctx, &c)
			batch[i] = &c
		})
		batch = slices.DeleteFunc(batch, func(c *looseCatalog) bool { return v.index.source.isOutage(ctx, c.err) })
		for _, c := range batch {
			read, *problem = read || c.err == nil, cmp.Or(*problem, c.err)
		}
		if len(batch) > 0 {
			if err := w.transact(func(t *tx) error { return v.mergeBatch(t, w, batch) }); err != nil {
				return read, err
			}
		}
	}
	return read, nil
}

// fetch keeps only the catalog of an object, which may be large.
func (v *View) fetch(ctx context.Context, c *looseCatalog) (*catalog.Table, error) {
	const maxSealed = 32 << 20
	chains, p := v.index.source.chains(), &c.part
	body, err := chains.OpenObject(ctx, c.recordingID, p)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", chains.Layout.Object(c.recordingID, p), err)
	}
	defer body.Close()
	sealed := make([]byte, min(p.Size, maxSealed))
	if _, err = io.CopyN(io.Discard, body, p.Offset); err == nil {
		_, err = io.ReadFull(body, sealed)
	}
	if err == nil {
		_, err = io.Copy(io.Discard, body) // its hash is checked at the end
	}
	if err != nil {
		return nil, err
	}
	data, err := chains.Unseal(chain.Catalog, sealed)
	if err != nil {
		return nil, err
	}
	table, err := catalog.Decode(data)
	if err != nil {
		return nil, err
	}
	return table, table.Check()
}

func (v *View) mergeBatch(t *tx, w *rewriter, batch []*looseCatalog) error {
	var entries []entry
	for _, c := range batch {
		// Another process may have merged it since it was fetched, or have found it erased.
		now, err := one[looseCatalog](t, selectCatalogs+`AND c.n = ?`, c.n)
		if err != nil {
			return err
		}
		if now == nil || now.part.Object != c.part.Object {
			continue
		}
		state := unreadable
		if c.err == nil {
			state = merged
			for row := range c.table.Rows() {
				entries = append(entries, entry{c.table.ID(row), c.recording, c.n, c.table, row})
			}
			err = v.addInterruptions(t, c)
		}
		if err := cmp.Or(err, t.exec(`UPDATE catalogs SET state = ? WHERE n = ?`, state, c.n)); err != nil {
			return err
		}
	}
	return w.insert(t, entries)
}
