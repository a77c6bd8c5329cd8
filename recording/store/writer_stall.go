package store

import (
	"errors"
	"os"
	"slices"
	"syscall"

	"github.com/google/uuid"
)

var errSpoolFull = errors.New("the spool is full")

// A writer that runs out of space cannot put that into its chain. It leaves an empty state file, which
// takes none, so that this machine does not take it for dead.
var stalls = []struct {
	suffix, reason string
	causes         []error
}{
	{".disk-full", "no space left on the disk", []error{syscall.ENOSPC, syscall.EDQUOT}},
	{".spool-full", errSpoolFull.Error(), []error{errSpoolFull}},
}

// noteStall replaces what is known of why a recording is not being written. The caller has its lock.
func (s *Store) noteStall(id uuid.UUID, failure error) {
	for _, stall := range stalls {
		name := s.stateFile(id.String() + stall.suffix)
		if slices.ContainsFunc(stall.causes, func(cause error) bool { return errors.Is(failure, cause) }) {
			_ = os.WriteFile(name, nil, 0o600) // or else the gap is listed with a vaguer reason
		} else {
			os.Remove(name)
		}
	}
}

// stallOf returns "" unless the last writer on this machine ran out of space.
func (s *Store) stallOf(id uuid.UUID) (reason string) {
	for _, stall := range stalls {
		if _, err := os.Stat(s.stateFile(id.String() + stall.suffix)); err == nil {
			return "the recording could not be written: " + stall.reason
		}
	}
	return ""
}
