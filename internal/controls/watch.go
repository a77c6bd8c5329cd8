package controls

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"
)

// LongestWatch bounds a Watch, as all of the machine pays a little for each.
const LongestWatch = 10 * time.Minute

// A Watch asks a function's supervisors to note which other processes take its CPU.
type Watch struct {
	Scope
	Until time.Time `json:"until"`
}

func watchesPath(home string) string { return filepath.Join(home, "watches.json") }

// WatchedUntil returns the end of a function's Watch. It has none if the file cannot be read.
func WatchedUntil(home string, function Scope) (until time.Time) {
	var watches []Watch
	_ = readJSON(watchesPath(home), &watches)
	for _, w := range watches {
		if w.Scope == function && time.Until(w.Until) <= LongestWatch {
			until = w.Until
		}
	}
	return until
}

// Save replaces any other of its function, and drops those that are over.
func (w Watch) Save(home string) error {
	unlock, err := lock(filepath.Join(home, "controls.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	var watches []Watch
	if err := readJSON(watchesPath(home), &watches); errors.Is(err, fs.ErrPermission) { // a damaged file is replaced
		return err
	}
	watches = slices.DeleteFunc(watches, func(old Watch) bool { return old.Scope == w.Scope || old.Until.Before(time.Now()) })
	if len(watches) >= maxRules {
		return errors.New("too many functions are being watched: try again in some minutes")
	}
	return writeJSON(watchesPath(home), append(watches, w))
}
