package recorder

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/reprise-faas/reprise/recorder/internal/supervisor"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

// choreInterval is the least time between two rounds of housekeeping, and before the first.
const choreInterval = 10 * time.Second

// A storekeeper opens the store for a supervisor, as often as that needs, and keeps it in order.
type storekeeper struct {
	job    *job
	store  *store.Store  // nil until its keys could be read
	writer *store.Writer // the last

	committed  chan struct{}
	stopChores func()
}

func (k *storekeeper) open() (_ *recording.Writer, _ supervisor.Catalog, err error) {
	if k.store == nil {
		if k.store, err = store.Open(k.job.Store); err != nil {
			return nil, nil, err
		}
		k.startChores()
	}
	k.writer, err = k.store.Append(store.Subject{ID: k.job.ID, Function: k.job.Manifest.Name, Manifest: k.job.Manifest})
	if err != nil {
		return nil, nil, err
	}
	return recording.NewWriter(k.writer), k.writer, nil
}

func (k *storekeeper) noteCommit() {
	select {
	case k.committed <- struct{}{}:
	default:
	}
}

// startChores applies retention, and spares the next reader from indexing weeks of calls at once.
// Whatever goes wrong here goes wrong again for `reprise gc` or `reprise ls`, which report it.
func (k *storekeeper) startChores() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	k.stopChores = func() {
		cancel()
		running.Wait()
	}
	running.Go(func() {
		for {
			select {
			case <-time.After(choreInterval):
			case <-ctx.Done():
				return
			}
			if k.job.Retention != (store.Retention{}) {
				_ = k.store.AutoGC(ctx, k.job.Retention)
			}
			// A bucket may have a thousand writers, which should not each index all of it.
			if !strings.Contains(k.job.Store.Location, "://") {
				_ = k.store.Sync(ctx)
			}
			select {
			case <-k.committed:
			case <-ctx.Done():
				return
			}
		}
	})
}

func (k *storekeeper) finish() (err error) {
	if k.store == nil {
		return nil
	}
	if k.stopChores(); k.writer != nil {
		err = k.writer.Unsent()
	}
	return errors.Join(err, k.store.Close())
}
