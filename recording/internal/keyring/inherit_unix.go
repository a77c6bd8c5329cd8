//go:build unix

package keyring

import (
	"os"
	"syscall"
)

// inherit gives a file the owner and mode of the one that it will replace, so that a service can
// still read its keys after root has rotated them.
func inherit(name, from string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	if err := os.Chown(name, int(owner.Uid), int(owner.Gid)); err != nil {
		return err
	}
	return os.Chmod(name, info.Mode().Perm())
}
