package index

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

const maxTombstone = 16 << 20

// tombstones returns those of a recording, the oldest first.
func (x *Index) tombstones(q querier, id uuid.UUID) (ts chain.Tombstones, err error) {
	contents, err := column[[]byte](q, `SELECT content FROM tombstones WHERE recording = ?`, idBytes(id))
	for _, content := range contents {
		t, err := chain.ParseTombstone(x.options.Chains.Keys, id, content)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errDamaged, err)
		}
		ts = append(ts, t)
	}
	slices.SortFunc(ts, func(a, b *chain.Tombstone) int {
		return cmp.Or(a.Time.Compare(b.Time), bytes.Compare(a.Hash[:], b.Hash[:]))
	})
	return ts, err
}

// followTombstones applies the new ones, and then forgets those that they supersede.
func (v *View) followTombstones(ctx context.Context, patience time.Duration) (damaged []error, err error) {
	source := &v.index.source
	known, err := column[string](v.db, `SELECT key FROM tombstones`)
	if err != nil {
		return nil, err
	}
	listed, err := source.tombstoneKeys(ctx, patience)
	if source.isOutage(ctx, err) || err != nil {
		return nil, nil
	}
	superseded := slices.DeleteFunc(known, func(key string) bool {
		defer delete(listed, key)
		return listed[key]
	})
	for _, key := range slices.Sorted(maps.Keys(listed)) {
		id, ok := chain.RecordingOf(key)
		if !ok {
			continue
		}
		var t *chain.Tombstone
		content, err := blob.Read(ctx, source.chains().Backend, key, maxTombstone)
		if err == nil {
			t, err = chain.ParseTombstone(source.reader.Keys, id, content)
		}
		if source.isOutage(ctx, err) {
			return damaged, nil
		} else if err != nil {
			damaged = append(damaged, fmt.Errorf("tombstone %s: %w; run `reprise verify`", key, err))
		} else if err := v.remove(func(r *remover) error { return r.apply(key, content, t) }); err != nil {
			return nil, err
		}
	}
	if len(superseded) == 0 || len(damaged) > 0 {
		return damaged, nil
	}
	return nil, v.db.write(func(t *tx) (err error) {
		for _, key := range superseded {
			err = errors.Join(err, t.exec(`DELETE FROM tombstones WHERE key = ?`, key))
		}
		return err
	})
}

// A remover takes parts out of the index, within one transaction.
type remover struct {
	*tx
	index *Index
	dead  map[uint32]bool // the catalogs whose entries are to go
}

func (v *View) remove(f func(*remover) error) error {
	return v.db.write(func(t *tx) error {
		r := remover{t, v.index, map[uint32]bool{}}
		if err := f(&r); err != nil || len(r.dead) == 0 {
			return err
		}
		return v.purge(t, r.dead)
	})
}

// forget is left to the index on disk, which notes for good that it was done.
func (r *remover) forget(id uuid.UUID) error {
	if r.index.noRoom != nil {
		return nil
	}
	return noRoom(r.index.options.Forget(id))
}

func (r *remover) recording(id uuid.UUID) error {
	found, err := recordingByID(r, id)
	if found == nil {
		return err
	}
	catalogs, err := column[uint32](r, `SELECT n FROM catalogs WHERE recording = ?`, found.n)
	err = errors.Join(err, r.forget(id))
	for _, n := range catalogs {
		r.dead[n] = true
	}
	for _, table := range []string{"parts", "children", "catalogs", "interruptions"} {
		err = errors.Join(err, r.exec(`DELETE FROM `+table+` WHERE recording = ?`, found.n))
	}
	return errors.Join(err, r.exec(`DELETE FROM recordings WHERE n = ?`, found.n))
}

func (r *remover) apply(key string, content []byte, t *chain.Tombstone) error {
	if err := r.exec(`INSERT OR IGNORE INTO tombstones VALUES (?, ?, ?)`, key, idBytes(t.Recording), content); err != nil {
		return err
	}
	if t.Reason == chain.Erased {
		if err := r.forget(t.Recording); err != nil {
			return err
		}
	}
	if t.Whole {
		return r.recording(t.Recording)
	}
	found, err := recordingByID(r, t.Recording)
	if found == nil {
		return err
	}
	ranges := t.Parts
	if len(t.Cuts) > 0 { // they also cover parts that came too late to be numbered
		ranges = chain.Set{{Last: 1 << 60}}
	}
	for _, numbers := range ranges {
		if err := r.covered(found.n, numbers, t); err != nil {
			return err
		}
	}
	tombstones, err := r.index.tombstones(r, t.Recording)
	for i := 0; i < len(t.Replacements) && err == nil; i++ {
		err = r.replace(found.n, t.Replacements[i], tombstones)
	}
	return err
}

// covered removes those of a range of parts that a tombstone covers.
func (r *remover) covered(recording uint32, numbers chain.Range, t *chain.Tombstone) error {
	for {
		batch, err := all[part](r, selectParts+`AND number BETWEEN ? AND ? ORDER BY number LIMIT ?`,
			recording, numbers.First, numbers.Last, batchParts)
		for _, p := range batch {
			if numbers.First = p.Number + 1; err == nil && t.Covers(p.link, &p.Part) {
				err = r.part(recording, p)
			}
		}
		if err != nil || len(batch) < batchParts {
			return err
		}
	}
}

func (r *remover) part(recording uint32, p *part) error {
	err := r.exec(`DELETE FROM parts WHERE recording = ? AND number = ?`, recording, p.Number)
	switch {
	case err == nil && p.Kind == chain.Segment:
		return markBreak(r.tx, recording, p.keyframe, p.Log, p.first)
	case err == nil && p.Kind == chain.Catalog:
		return errors.Join(r.entries(recording, p),
			r.exec(`DELETE FROM catalogs WHERE recording = ? AND number = ?`, recording, p.Number))
	}
	return err
}

func (r *remover) entries(recording uint32, p *part) error {
	n, err := value[uint32](r, `SELECT n FROM catalogs WHERE recording = ? AND number = ?`, recording, p.Number)
	r.dead[n] = true
	return errors.Join(err, r.exec(`DELETE FROM interruptions WHERE recording = ? AND log = ? AND catalog = ?`, recording, p.Log, n))
}

func (r *remover) replace(recording uint32, replacement chain.Part, ts chain.Tombstones) error {
	old, err := one[part](r, selectParts+`AND number = ?`, recording, replacement.Number)
	if old == nil {
		return err
	}
	standing := ts.Apply(&chain.Link{Sequence: old.link, Parts: []chain.Part{replacement}}).Parts
	if len(standing) == 0 || bytes.Equal(locationOf(&standing[0]), locationOf(&old.Part)) {
		return nil
	}
	if old.Kind == chain.Catalog {
		err = r.entries(recording, old)
	}
	err = errors.Join(err, addPart(r.tx, recording, old.link, &standing[0]))
	if err == nil && old.Kind == chain.Segment {
		return markBreak(r.tx, recording, old.keyframe, old.Log, old.first+1)
	}
	return err
}

// A Deletion is what a tombstone says of something that is gone.
type Deletion struct {
	Reason chain.Reason
	Time   time.Time
}

func (d Deletion) String() string {
	if d.Reason == chain.Erased {
		return "was erased on " + d.Time.UTC().Format(time.RFC3339)
	}
	return "has expired"
}

// Deletions is what all tombstones say.
type Deletions struct {
	Invocations map[uuid.UUID]Deletion // those that were erased by name
	Recordings  map[uuid.UUID]Deletion // those that are gone altogether
	Expired     bool                   // something has
	Erased      bool                   // likewise
}

// Deletions reads every tombstone, so it is for explaining a miss.
func (v *View) Deletions() (d Deletions, err error) {
	d = Deletions{Invocations: map[uuid.UUID]Deletion{}, Recordings: map[uuid.UUID]Deletion{}}
	ids, err := column[uuid.UUID](v.db, `SELECT DISTINCT recording FROM tombstones`)
	for _, id := range ids {
		tombstones, err := v.index.tombstones(v.db, id)
		if err != nil {
			return d, err
		}
		for _, t := range tombstones {
			d.Expired, d.Erased = d.Expired || t.Reason == chain.Expired, d.Erased || t.Reason == chain.Erased
			for _, erased := range t.Invocations {
				d.Invocations[erased] = Deletion{t.Reason, t.Time}
			}
			if t.Whole {
				d.Recordings[id] = Deletion{t.Reason, t.Time}
			}
		}
	}
	return d, err
}
