// Package durable has the steps of writing a private file so that it outlasts a loss of power, and is
// never seen in part.
package durable

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// WriteTemp writes a new file of mode 0600 in dir, which it makes if need be, and returns its name.
// After an error no file is left.
func WriteTemp(dir, pattern string, write func(io.Writer) error) (string, error) {
	if err := MkdirAll(dir); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(dir, pattern)
	if err != nil {
		return "", err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		os.Remove(file.Name())
		return "", err
	}
	return file.Name(), nil
}

// MkdirAll makes a folder and those above it, with mode 0700.
func MkdirAll(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := MkdirAll(parent); err != nil {
			return err
		}
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

// Rename gives a file a name, in place of any file that has it.
func Rename(temporary, name string) error {
	if err := os.Rename(temporary, name); err != nil {
		return err
	}
	return syncDir(filepath.Dir(name))
}

// Link gives a file a second name, or returns fs.ErrExist if that is taken.
func Link(temporary, name string) error {
	if err := os.Link(temporary, name); err != nil {
		return err
	}
	return syncDir(filepath.Dir(name))
}

func syncDir(name string) error {
	dir, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // emptied and removed already
	} else if err != nil {
		return err
	}
	defer dir.Close()
	// Windows and some network file systems cannot do it.
	if err := dir.Sync(); runtime.GOOS != "windows" && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}
