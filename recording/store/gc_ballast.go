package store

import (
	"crypto/rand"
	"errors"
	"os"
	"syscall"
)

// To make room, one must first write a tombstone, or an uploader's tip. A small file of ballast holds
// the space for that on a full disk.
const (
	ballastName = "ballast"
	ballastSize = 32 << 10
)

func (s *Store) layBallast() {
	name := s.stateFile(ballastName)
	if info, err := os.Stat(name); err != nil || info.Size() < ballastSize {
		noise := make([]byte, ballastSize) // zeros might take no space
		_, _ = rand.Read(noise)
		_ = os.WriteFile(name, noise, 0o600) // the next writer tries again
	}
}

// withBallast writes once more without the ballast, if the disk is full.
func (s *Store) withBallast(write func() error) error {
	err := write()
	if (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) && os.Remove(s.stateFile(ballastName)) == nil {
		return write()
	}
	return err
}
