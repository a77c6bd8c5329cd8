package controls

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"
)

// A Meter is what one supervisor has used so far.
type Meter struct {
	Scope
	Started time.Time     `json:"started"`
	Updated time.Time     `json:"updated"`
	Ended   bool          `json:"ended"`
	CPU     time.Duration `json:"cpuNs"` // with its helpers
	Memory  int64         `json:"memoryBytes"`
}

func metersDir(home string) string { return filepath.Join(home, "usage") }

// Save replaces the meter with this name, which is its supervisor's alone.
func (m Meter) Save(home, name string) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(metersDir(home), 0o700); err != nil {
		return err
	}
	path := filepath.Join(metersDir(home), name)
	if err := os.WriteFile(path+".new", text, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path+".json")
}
