// Package filelock has locks between processes, which the kernel releases when their holder dies.
package filelock

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// ErrHeld means that another holder has the lock.
var ErrHeld = errors.New("it is locked")

// A Lock is held until Release or Remove.
type Lock struct{ file *os.File }

// Try takes the lock that a file stands for, and makes the file if need be.
func Try(name string) (*Lock, error) {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return nil, err
	}
	for {
		file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		if err = lock(file, true); err == nil {
			if err = stillNamed(file); err == nil {
				return &Lock{file}, nil
			}
		}
		file.Close()
		if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
}

// stillNamed gives fs.ErrNotExist if the lock's last holder has removed the file.
func stillNamed(file *os.File) error {
	opened, err := file.Stat()
	if err != nil {
		return err
	}
	named, err := os.Stat(file.Name())
	if err == nil && !os.SameFile(opened, named) {
		return fs.ErrNotExist
	}
	return err
}

// Wait tries until ctx ends, and gives ErrHeld then.
func Wait(ctx context.Context, name string) (*Lock, error) {
	for {
		if l, err := Try(name); err != ErrHeld {
			return l, err
		}
		select {
		case <-ctx.Done():
			return nil, ErrHeld
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Held reports whether someone has the lock. It makes no file, and for an instant keeps Try from succeeding.
func Held(name string) (bool, error) {
	file, err := os.Open(name)
	if err != nil {
		return false, err
	}
	defer file.Close()
	if err = lock(file, false); err == ErrHeld {
		return true, nil
	}
	return false, err
}

// Release leaves the file, as a sign that there was a holder.
func (l *Lock) Release() { l.file.Close() }

// Remove releases the lock, and removes its file where the system allows that.
func (l *Lock) Remove() {
	os.Remove(l.file.Name())
	l.file.Close()
}
