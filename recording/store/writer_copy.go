package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// maxPiece is the most that a copy stores before it commits.
const maxPiece = 32 << 20

// isCopy reports whether the recording is pinned or imported from another. No guest waits for its Writer.
func (w *Writer) isCopy() bool { return w.origin != uuid.Nil }

// commitPiece lets a copy pass through a spool that could not hold it. Its calls are listed last, so
// one that is cut short lists nothing.
func (w *Writer) commitPiece(d *draft, size int) error {
	if d.total += int64(size); !w.isCopy() || d.total < min(maxPiece, w.store.config.SpoolLimit/8) {
		return nil
	}
	return w.do(d, job{commit: true})
}

// reserve waits for a copy's earlier pieces to be uploaded, if there is no room otherwise.
func (w *Writer) reserve(size int64) error {
	err := w.store.spool.reserve(size)
	if err != nil && w.isCopy() && w.store.spool.drain(context.Background(), w.id) == nil {
		return w.store.spool.reserve(size)
	}
	return err
}

// withdrawIfErased destroys a closed copy whose calls were erased from its origin. Erase leaves its
// tombstone and then looks for copies, and a copy is stored and then looks for tombstones. So at least
// one of them sees the other.
func (w *Writer) withdrawIfErased() error {
	ctx, cancel := patience(context.Background(), 0)
	defer cancel()
	ts, err := w.store.chains.Tombstones(ctx, w.origin)
	if err != nil {
		w.store.remark("cannot tell whether the call was erased meanwhile: " + err.Error())
	}
	for log, event := range w.lastEvents {
		if t := ts.Erasing(log, event); t != nil {
			refusal := fmt.Errorf("the store does not take the invocation: it was erased on %s", t.Time.UTC().Format(time.RFC3339))
			return errors.Join(refusal, w.withdraw(context.Background()))
		}
	}
	return nil
}

func (w *Writer) withdraw(ctx context.Context) error {
	d, release, err := w.store.newDeleter(ctx, false)
	if err != nil {
		return err
	}
	defer release()
	h := &history{deleter: d, id: w.id}
	if h.tombstones, err = d.chains.Tombstones(ctx, w.id); err != nil {
		return err
	}
	if err := h.walk(ctx); err != nil || h.last == nil {
		return err
	}
	if err := h.expire(ctx, &chain.Tombstone{Whole: true}); err != nil {
		return err
	}
	return newCollector(d, Retention{}).removeRecording(ctx, h)
}
