package recording

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/google/uuid"
)

// formatVersion is the newest version of the format that this build reads, and the one it writes.
const formatVersion = 1

// A Manifest describes a recording as a whole.
type Manifest struct {
	Architecture string    `json:"architecture"` // as Go names it
	CPUFeatures  []string  `json:"cpuFeatures"`  // those that the guest was offered
	Name         string    `json:"name,omitempty"`
	Command      []string  `json:"command"`
	Started      time.Time `json:"started"`
	// Directory is where the command was started, and Image what its container was made from, if that is known.
	Directory string `json:"directory,omitempty"`
	Image     string `json:"image,omitempty"`
	// Host is the name of the machine that recorded it, if that is known.
	Host string `json:"host,omitempty"`
	// Container is set if the processes were launched one by one, so that none is the command's own.
	Container bool `json:"container,omitempty"`
	// Excerpt is set if the recording copies a part of another, with the same logs and event numbers.
	Excerpt Excerpt `json:"excerpt,omitzero"`
	// Secrets are values from the command's environment that reports mask wherever they appear.
	Secrets []string `json:"secrets,omitempty"`
}

// An Excerpt says what a recording of one invocation was cut from.
type Excerpt struct {
	Of uuid.UUID `json:"of"` // the recording that was made first
	// OtherCalls is how many its process had served or was serving, whose data its memory may hold.
	OtherCalls int `json:"otherCalls"`
	// FirstEvents has the number of each log's first event in a folder, where that is not 1.
	FirstEvents map[uint32]uint64 `json:"firstEvents,omitempty"`
}

// storedManifest is the JSON form. Checksum covers the whole text, with its own digits as zeros.
type storedManifest struct {
	Format   int    `json:"format"`
	Checksum string `json:"checksum"`
	Manifest
}

const blankChecksum = "00000000"

func encodeManifest(m Manifest) ([]byte, error) {
	text, err := json.MarshalIndent(storedManifest{formatVersion, blankChecksum, m}, "", "  ")
	if err != nil {
		return nil, err
	}
	text = append(text, '\n')
	return replaceChecksum(text, blankChecksum, checksum(text)), nil
}

func decodeManifest(text []byte) (Manifest, error) {
	// The version is read alone, since a later one may give the other members other types.
	var version struct{ Format int }
	if err := json.Unmarshal(text, &version); err != nil {
		return Manifest{}, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	if version.Format > formatVersion {
		return Manifest{}, fmt.Errorf("%w: it has version %d, and this build reads up to %d",
			ErrNewerFormat, version.Format, formatVersion)
	}
	var stored storedManifest
	if err := json.Unmarshal(text, &stored); err != nil {
		return Manifest{}, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	if stored.Format < 1 || stored.Checksum != checksum(replaceChecksum(text, stored.Checksum, blankChecksum)) {
		return Manifest{}, fmt.Errorf("%w: it does not match its checksum", ErrCorrupt)
	}
	return stored.Manifest, nil
}

func checksum(text []byte) string {
	return fmt.Sprintf("%08x", crc32.Checksum(text, crc32.MakeTable(crc32.Castagnoli)))
}

func replaceChecksum(text []byte, from, to string) []byte {
	const member = `"checksum": "`
	return bytes.Replace(text, []byte(member+from), []byte(member+to), 1)
}
