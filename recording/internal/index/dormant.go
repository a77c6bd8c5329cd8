package index

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/uuid"
)

// A recording that was never closed is dormant when it has had no link for dormantAfter. Its machine
// may only be cut off, so a reader still polls it, but only every dormantInterval.
const (
	dormantAfter    = 24 * time.Hour
	dormantInterval = 10 * time.Minute
)

// dormantAreDue reports whether they should be polled, and if so takes it that they will be.
func (x *Index) dormantAreDue() bool {
	stamp := filepath.Join(x.options.Dir, "polled")
	if info, err := os.Stat(stamp); err == nil && time.Since(info.ModTime()).Abs() < dormantInterval {
		return false
	}
	_ = os.WriteFile(stamp, nil, 0o600) // or else they stay due
	_ = os.Chtimes(stamp, time.Time{}, time.Now())
	return true
}

func (v *View) withoutDormant(ids []uuid.UUID) ([]uuid.UUID, error) {
	silent, err := column[uuid.UUID](v.db, `SELECT id FROM recordings WHERE NOT closed AND updated < ?`, time.Now().Add(-dormantAfter).UnixNano())
	dormant := map[uuid.UUID]bool{}
	for _, id := range silent {
		alive, _ := v.index.options.Writing(id)
		dormant[id] = !alive
	}
	return slices.DeleteFunc(ids, func(id uuid.UUID) bool { return dormant[id] }), err
}
