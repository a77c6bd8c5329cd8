package home

import (
	"os"

	"golang.org/x/sys/unix"
)

// isPrivate reports whether a folder is this user's alone, since anyone could have made it.
func isPrivate(dir string) bool {
	var st unix.Stat_t
	return unix.Lstat(dir, &st) == nil && st.Mode == unix.S_IFDIR|0o700 && int(st.Uid) == os.Geteuid()
}
