package recorder

import (
	"errors"

	"github.com/reprise-faas/reprise/recorder/internal/supervisor"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

// A storekeeper opens the store for a supervisor, as often as that needs.
type storekeeper struct {
	job    *job
	store  *store.Store  // nil until its keys could be read
	writer *store.Writer // the last
}

func (k *storekeeper) open() (_ *recording.Writer, _ supervisor.Catalog, err error) {
	if k.store == nil {
		if k.store, err = store.Open(k.job.Store); err != nil {
			return nil, nil, err
		}
	}
	k.writer, err = k.store.Append(store.Subject{ID: k.job.ID, Function: k.job.Manifest.Name, Manifest: k.job.Manifest})
	if err != nil {
		return nil, nil, err
	}
	return recording.NewWriter(k.writer), k.writer, nil
}

func (k *storekeeper) close() (err error) {
	if k.store == nil {
		return nil
	}
	if k.writer != nil {
		err = k.writer.Unsent()
	}
	return errors.Join(err, k.store.Close())
}
