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

// retried is how many of the newest unreadable catalogs are tried again each time.
const retried = 8

// A looseCatalog is one that has yet to be merged.
type looseCatalog struct {
	n, recording uint32
	recordingID  uuid.UUID
	lastID       uuid.UUID
	entries      int
	part         chain.Part
}

const selectCatalogs = `SELECT c.n, c.recording, r.id, c.last_id, c.entries, p.location
	FROM catalogs AS c CROSS JOIN recordings AS r ON r.n = c.recording
	CROSS JOIN parts AS p ON p.recording = c.recording AND p.number = c.number WHERE state > 0 `

func (c *looseCatalog) fields() []any {
	return []any{&c.n, &c.recording, &c.recordingID, &c.lastID, &c.entries, (*location)(&c.part)}
}

// A merger moves the entries of catalogs into blocks.
type merger struct {
	rewriter
	read    int   // catalogs
	problem error // with the first that could not be read
}

func (v *View) merge(ctx context.Context) error {
	if v.key == nil {
		return nil
	}
	m := &merger{rewriter: rewriter{view: v}}
	// Another process may have lacked a key that this one has, or an object may have been restored.
	for before := -1; m.read > before && ctx.Err() == nil; {
		before = m.read
		if _, err := m.mergeSelected(ctx, `AND state = ? ORDER BY last_id DESC LIMIT ?`, unreadable, retried); err != nil {
			return err
		}
	}
	// In the order of ids, few blocks are written twice.
	for after := new(looseCatalog); after != nil && ctx.Err() == nil; {
		var err error
		after, err = m.mergeSelected(ctx, `AND state = ? AND (last_id, c.n) > (?, ?) ORDER BY last_id, c.n LIMIT ?`,
			loose, idBytes(after.lastID), after.n, batchCatalogs)
		if err != nil {
			return err
		}
	}
	if m.problem == nil {
		return nil
	}
	calls, err := value[int](v.db, `SELECT coalesce(sum(ended), 0) FROM catalogs WHERE state > 0 AND state = ?`, unreadable)
	v.Caveats = append(v.Caveats, fmt.Errorf("calls are left out (%d), since their catalogs cannot be read: %w", calls, m.problem))
	return err
}

// mergeSelected returns the last catalog that it has tried, or nil if none is selected.
func (m *merger) mergeSelected(ctx context.Context, selection string, args ...any) (last *looseCatalog, err error) {
	catalogs, err := all[looseCatalog](m.view.db, selectCatalogs+selection, args...)
	for len(catalogs) > 0 && err == nil {
		n, entries, size := 0, 0, int64(0)
		for ; n < len(catalogs) && entries < batchEntries && size < batchSealed; n++ {
			entries, size = entries+catalogs[n].entries, size+catalogs[n].part.Size
		}
		if batch := m.fetchAll(ctx, catalogs[:n]); len(batch) > 0 {
			err = m.transact(func(t *tx) error { return m.mergeBatch(t, batch) })
		}
		last, catalogs = catalogs[n-1], catalogs[n:]
	}
	return last, err
}

// A fetchedCatalog has a table, or the reason why it never will.
type fetchedCatalog struct {
	*looseCatalog
	table *catalog.Table
	err   error
}

// fetchAll leaves out those that an outage keeps from it.
func (m *merger) fetchAll(ctx context.Context, catalogs []*looseCatalog) []fetchedCatalog {
	batch := make([]fetchedCatalog, len(catalogs))
	inParallel(len(batch), func(i int) {
		table, err := m.view.fetch(ctx, catalogs[i])
		m.view.index.source.isOutage(ctx, err) // at once, so that the others need not wait for it
		batch[i] = fetchedCatalog{catalogs[i], table, err}
	})
	batch = slices.DeleteFunc(batch, func(c fetchedCatalog) bool { return m.view.index.source.isOutage(ctx, c.err) })
	for _, c := range batch {
		if m.problem = cmp.Or(m.problem, c.err); c.err == nil {
			m.read++
		}
	}
	return batch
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

func (m *merger) mergeBatch(t *tx, batch []fetchedCatalog) error {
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
			err = m.view.addInterruptions(t, c)
		}
		if err := cmp.Or(err, t.exec(`UPDATE catalogs SET state = ? WHERE n = ?`, state, c.n)); err != nil {
			return err
		}
	}
	return m.insert(t, entries)
}
