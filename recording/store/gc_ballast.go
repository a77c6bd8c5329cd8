package store

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"syscall"
)

// To make room, one must first write a tombstone, or an uploader's tip. A small file of ballast holds
// the space for that on a full disk.
const (
	ballastName = "ballast"
	ballastSize = 128 << 10
)

// layBallast makes room for a tombstone of this size, and for what it will have grown by.
func (s *Store) layBallast(tombstone int) {
	file, err := os.OpenFile(s.stateFile(ballastName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return // the next writer tries again
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil {
		_, _ = io.CopyN(file, rand.Reader, int64(ballastSize+2*tombstone)-info.Size()) // zeros might take no space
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
