//go:build unix

package filelock

import (
	"os"

	"golang.org/x/sys/unix"
)

func lock(file *os.File, exclusive bool) error {
	how := unix.LOCK_SH
	if exclusive {
		how = unix.LOCK_EX
	}
	err := unix.Flock(int(file.Fd()), how|unix.LOCK_NB)
	if err == unix.EWOULDBLOCK {
		return ErrHeld
	}
	return os.NewSyscallError("flock", err)
}
