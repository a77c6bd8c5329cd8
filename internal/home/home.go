// Package home finds the data folder.
package home

import (
	"os"
	"os/user"
	"path/filepath"
)

// Dir returns the data folder, or "" if the user has none.
func Dir() string {
	if dir := os.Getenv("REPRISE_HOME"); dir != "" {
		return dir
	}
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "reprise")
	}
	dir, err := os.UserHomeDir()
	if err != nil && os.Geteuid() == 0 { // a system service has no HOME
		if root, err := user.LookupId("0"); err == nil {
			dir = root.HomeDir
		}
	}
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, ".local", "share", "reprise")
}
