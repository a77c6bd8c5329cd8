package index

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// ErrNoRecording means that the store has none with that id.
var ErrNoRecording = errors.New("no such recording")

// A medium serves a recording from the store. It reads nothing of the index until it is asked.
type medium struct {
	index   *Index
	id      uuid.UUID
	ctx     context.Context // until Close
	cancel  context.CancelFunc
	objects objectCache

	mu        sync.Mutex
	recording *recordingView
}

// Open opens a recording. ctx bounds only the opening.
func (v *View) Open(ctx context.Context, id uuid.UUID) (*recording.Recording, error) {
	m := &medium{index: v.index, id: id}
	if err := m.attach(v); err != nil {
		return nil, err
	}
	manifest, err := v.manifest(ctx, id)
	if err != nil {
		return nil, err
	}
	m.ctx, m.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return recording.New(manifest, m), nil
}

func (m *medium) attach(v *View) error {
	row, err := recordingByID(v.db, m.id)
	var r *recordingView
	if row != nil {
		r, err = v.recording(row.n)
	}
	if r == nil && err == nil {
		return ErrNoRecording
	} else if err == nil {
		m.recording = r
	}
	return err
}

// ask runs a query. If that fails, it is run again on an index that is repaired and up to date, which
// may know what has become of something that is not there.
func (m *medium) ask(query func(*recordingView) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := query(m.recording); err == nil {
		return nil
	}
	return m.afresh(query)
}

func (m *medium) afresh(query func(*recordingView) error) error {
	err := m.index.Look(m.ctx, func(v *View) error {
		if err := m.attach(v); err != nil {
			return err
		}
		return query(m.recording)
	})
	if errors.Is(err, ErrNoRecording) {
		return fmt.Errorf("recording %s has expired or was erased while it was read", m.id)
	}
	return err
}

func (m *medium) refuse(what string, why obstacle) error {
	remedy := ""
	switch why {
	case expired:
		remedy = "; `reprise pin` keeps a call beyond retention"
	case afterGap, inGap:
		remedy = "; see `reprise ls --gaps`"
	case notStored:
		remedy = "; see `reprise verify`"
	}
	return fmt.Errorf("%s of recording %s cannot be replayed: %s%s", what, m.id, why, remedy)
}

func (m *medium) Logs() (ids []uint32, err error) {
	err = m.ask(func(r *recordingView) error {
		ids, err = column[uint32](r.view.db, `SELECT DISTINCT log FROM parts INDEXED BY marks
			WHERE kind = 2 AND (opening OR broken) AND recording = ? AND keyframe = 0 ORDER BY log`, r.n)
		return err
	})
	return ids, err
}

func (m *medium) Origin(log uint32, event uint64) (origin parts.Origin, err error) {
	err = m.ask(func(r *recordingView) error {
		last, err := r.lastOf(selectSegments, log, math.MaxUint64)
		if err != nil {
			return err
		}
		at := max(event, 1)
		if last != nil && last.last { // as in a folder, the end of a log stands for any later event
			at = min(at, last.next()-1)
		}
		var why obstacle
		if origin, why, err = r.reach(log, at, at); err == nil && why != "" {
			return m.refuse(fmt.Sprintf("event %d:%d", log, event), why)
		}
		return err
	})
	return origin, err
}

func (m *medium) OpenLog(id uint32, event uint64) (parts.Stream, error) {
	s := &stream{medium: m, log: id, name: fmt.Sprintf("log %d of recording %s", id, m.id)}
	err := m.ask(func(r *recordingView) error {
		first, err := r.lastOf(selectSegments, id, max(event, 1))
		if first == nil && err == nil { // a log may begin at any number, after a gap or in a copy
			first, err = one[part](r.view.db, selectSegments+`AND log = ? ORDER BY first`, r.n, 0, id)
			if why := r.absence(id, event); err == nil && (first == nil || first.opening != parts.AtGap && why != notStored) {
				err = m.refuse(fmt.Sprintf("event %d:%d", id, event), why)
			}
		}
		if err == nil {
			s.next = first.first
		}
		return err
	})
	return s, err
}

func (m *medium) OpenKeyframe(id uint32) (parts.Stream, error) {
	s := &stream{medium: m, keyframe: id, next: 1, name: fmt.Sprintf("keyframe %d of recording %s", id, m.id)}
	whole := false
	err := m.ask(func(r *recordingView) error {
		first, err := one[part](r.view.db, selectSegments, r.n, id)
		if first != nil && id != 0 {
			s.log = first.Log
			whole, err = r.hasKeyframe(first.Log, id)
		}
		return err
	})
	if err == nil && !whole {
		err = parts.ErrNoKeyframe
	}
	return s, err
}

func (m *medium) ReadPack(number uint64) ([]byte, error) {
	p, err := m.other(chain.Pack, uint64(stored(number)), fmt.Sprintf("pack %d", number))
	if err != nil {
		return nil, err
	}
	return withPart(m, p, m.read)
}

func (m *medium) OpenFile(digest string) (io.ReadCloser, error) {
	chains := m.index.options.Chains
	name, err := chain.NameFile(chains.Keys, digest)
	if err != nil {
		return nil, err
	}
	p, err := m.other(chain.File, fileKey(name), "file "+name.String())
	if err != nil {
		return nil, err
	}
	return withPart(m, p, func(p *part) (io.ReadCloser, error) { return chains.OpenFile(m.ctx, m.id, &p.Part) })
}

func (m *medium) other(kind chain.Kind, key uint64, what string) (p *part, err error) {
	err = m.ask(func(r *recordingView) error {
		if p, err = one[part](r.view.db, selectOthers+`ORDER BY number DESC`, r.n, kind, key); p != nil || err != nil {
			return err
		}
		if len(r.tombstones) > 0 {
			return fmt.Errorf("%s of recording %s has expired or was erased", what, m.id)
		}
		return fmt.Errorf("recording %s is %w: %s is missing; run `reprise verify`", m.id, recording.ErrTruncated, what)
	})
	return p, err
}

func (m *medium) read(p *part) ([]byte, error) {
	chains := m.index.options.Chains
	object, err := m.objects.get(p.Object, func() ([]byte, error) { return chains.ReadObject(m.ctx, m.id, &p.Part) })
	if err != nil {
		return nil, err
	}
	data, err := chains.Unseal(p.Kind, object[p.Offset:][:p.Size])
	if err != nil {
		return nil, fmt.Errorf("cannot open a %s in %s: %w", p.Kind.Label(), chains.Layout.Object(m.id, &p.Part), err)
	}
	return data, nil
}

// withPart reads a part. If its object is gone, it finds out whether a tombstone has moved or deleted it.
func withPart[T any](m *medium, p *part, read func(*part) (T, error)) (content T, err error) {
	for {
		if content, err = read(p); errors.Is(err, chain.ErrDamaged) {
			return content, fmt.Errorf("%w (the recording is %w; run `reprise verify`)", err, recording.ErrCorrupt)
		} else if !errors.Is(err, blob.ErrNotFound) {
			return content, err
		}
		if p, err = m.relocate(p); err != nil {
			return content, err
		}
	}
}

func (m *medium) relocate(old *part) (p *part, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	err = m.afresh(func(r *recordingView) error {
		if p, err = one[part](r.view.db, selectParts+`AND number = ?`, r.n, old.Number); err != nil {
			return err
		}
		if t := r.tombstones.Covering(old.link, &old.Part); t != nil {
			return fmt.Errorf("a %s of recording %s %v", old.Kind.Label(), m.id, Deletion{t.Reason, t.Time})
		}
		if p == nil || p.Object == old.Object {
			return fmt.Errorf("recording %s is %w: %s is missing, and no tombstone says why; restore it from a backup, and run `reprise verify`",
				m.id, recording.ErrTruncated, m.index.options.Chains.Layout.Object(m.id, &old.Part))
		}
		return nil
	})
	return p, err
}

func (m *medium) Close() error {
	m.cancel()
	return nil
}
