package index

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// A Head is how far the index has followed a recording.
type Head struct {
	Recording uuid.UUID
	chain.Position
	Time time.Time // of the last link
}

// Heads returns what the index on disk has seen. It does not look at the store, and makes no index.
func (x *Index) Heads() (heads []Head, err error) {
	if _, err := os.Stat((&database{dir: x.options.Dir}).path()); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	db, err := openDatabase(x.options.Dir)
	defer db.close()
	if err != nil {
		return nil, err
	}
	rows, err := all[recordingRow](db, selectRecordings)
	for _, r := range rows {
		if len(r.head) == len(chain.Hash{}) {
			heads = append(heads, Head{r.id, chain.Position{Sequence: r.next, Previous: chain.Hash(r.head)}, timeOf(r.updated)})
		}
	}
	return heads, err
}

// Dir returns the folder of the index.
func (x *Index) Dir() string { return x.options.Dir }
