package index

import (
	"cmp"
	"database/sql"
	"slices"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/catalog"
)

// A block is full at either of these. Larger ones make it slow to show a few rows of each, and to
// add to the last. Smaller ones make a search open more files.
const (
	blockRows = 4096
	blockSize = 2 << 20
)

// An entry is a row on its way into a block.
type entry struct {
	id                 uuid.UUID
	recording, catalog uint32
	table              *catalog.Table
	row                int
}

func compareEntries(a, b entry) int {
	if order := compareIDs(a.id, b.id); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.recording, b.recording), cmp.Compare(a.catalog, b.catalog), a.row-b.row)
}

// A rewriter changes blocks, by writing others in their place.
type rewriter struct {
	view           *View
	reader         blockReader
	writer         blockWriter
	entries        []entry
	added, retired []string // files, in this transaction
}

// errRekeyed has an operation begin again.
var errRekeyed = &blockError{err: errDamaged}

func (w *rewriter) begin(t *tx) error {
	v := w.view
	w.reader.key, w.reader.shelf, w.writer.key, w.added, w.retired = v.key, v.db.shelf, v.key, nil, nil
	if current, err := storedSecret(t); err != nil || !current.is(v.key) {
		return cmp.Or[error](err, errRekeyed)
	}
	return nil
}

func (w *rewriter) transact(change func(*tx) error) error {
	err := w.view.db.write(func(t *tx) error {
		if err := w.begin(t); err != nil {
			return err
		}
		return change(t)
	})
	unused := w.retired
	if err != nil {
		unused = w.added
	}
	for _, name := range unused {
		w.view.db.shelf.remove(name)
	}
	return err
}

// insert gives each entry to the last block that begins no later.
func (w *rewriter) insert(t *tx, entries []entry) error {
	slices.SortFunc(entries, compareEntries)
	for len(entries) > 0 {
		id, n := entries[0].id, len(entries)
		b, err := one[block](t, selectBlocks+`WHERE first_id <= ? ORDER BY first_id DESC`, idBytes(id))
		if err != nil {
			return err
		}
		next, err := one[block](t, selectBlocks+`WHERE first_id > ? ORDER BY first_id`, idBytes(id))
		if err != nil {
			return err
		}
		if next != nil {
			n, _ = slices.BinarySearchFunc(entries, next.firstID, func(e entry, id uuid.UUID) int { return compareIDs(e.id, id) })
		}
		if n == 0 {
			return errDamaged
		}
		if b != nil && compareIDs(id, b.lastID) > 0 && (b.rows >= blockRows || b.size >= blockSize) {
			b = nil
		}
		if err := w.rewrite(t, b, entries[:n], nil); err != nil {
			return err
		}
		entries = entries[n:]
	}
	return nil
}

// rewrite replaces a block, which may be nil, with its living entries and the new ones.
func (w *rewriter) rewrite(t *tx, b *block, added []entry, dead map[uint32]bool) error {
	defer w.reader.close()
	defer func() { clear(w.entries) }()
	w.entries = w.entries[:0]
	if b != nil {
		if changed, err := w.load(b, dead); err != nil || !changed && len(added) == 0 {
			return err
		}
		if err := t.exec(`DELETE FROM blocks WHERE first_id = ?`, idBytes(b.firstID)); err != nil {
			return err
		}
		w.retired = append(w.retired, b.name)
	}
	w.entries = append(w.entries, added...)
	slices.SortFunc(w.entries, compareEntries)
	for i := range w.entries {
		e, rest := &w.entries[i], w.entries[i+1:]
		sameID := len(rest) > 0 && rest[0].id == e.id
		if sameID && rest[0].recording == e.recording {
			continue // superseded
		}
		w.writer.add(e)
		// A few more go into a full block, so that a late entry does not leave a tiny one behind.
		full := w.writer.block.rows >= blockRows && len(rest) >= blockRows/4 || i%16 == 0 && w.writer.table.Size() >= blockSize
		if len(rest) == 0 || full && !sameID {
			if err := w.store(t); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *rewriter) load(b *block, dead map[uint32]bool) (changed bool, err error) {
	r := &w.reader
	r.open(b)
	recordings, catalogs := r.words(recordingColumn), r.words(catalogColumn)
	for row := range b.rows {
		if !dead[catalogs.at(row)] {
			w.entries = append(w.entries, entry{recording: recordings.at(row), catalog: catalogs.at(row), table: &r.table, row: row})
		}
	}
	if changed = len(w.entries) < b.rows; len(w.entries) > 0 && (changed || dead == nil) && r.table.Check() == nil {
		for i := range w.entries {
			w.entries[i].id = r.table.ID(w.entries[i].row)
		}
	}
	return changed, r.err()
}

func (w *rewriter) store(t *tx) error {
	b, file := w.writer.finish()
	if err := w.view.db.shelf.put(b.name, file); err != nil {
		return noRoom(err)
	}
	w.added = append(w.added, b.name)
	return t.exec(`INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?, ?)`,
		idBytes(b.firstID), idBytes(b.lastID), b.name, b.from, b.until, b.rows, b.size, b.ends)
}

// purge destroys the entries of some catalogs. The files go before the transaction commits, so that a
// crash cannot leave them behind. Without a key, or without room, all blocks go.
func (v *View) purge(t *tx, dead map[uint32]bool) error {
	if v.key == nil || v.rewriteWithout(t, dead) != nil {
		return forgetMerged(t, v.db.shelf)
	}
	living := map[string]bool{}
	err := t.each(`SELECT name FROM blocks`, nil, func(rows *sql.Rows) error {
		var name string
		err := rows.Scan(&name)
		living[name] = true
		return err
	})
	if err != nil {
		return err
	}
	return noRoom(v.db.shelf.sweep(living))
}

func (v *View) rewriteWithout(t *tx, dead map[uint32]bool) error {
	w := &rewriter{view: v}
	if err := w.begin(t); err != nil {
		return err
	}
	blocks, err := all[block](t, selectBlocks)
	for i := 0; i < len(blocks) && err == nil; i++ {
		err = w.rewrite(t, blocks[i], nil, dead)
	}
	return err
}
