//go:build !unix

package keyring

// inherit has nothing to do where a new file takes its permissions from its folder.
func inherit(name, from string) error { return nil }
