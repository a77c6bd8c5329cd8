//go:build !linux

package shim

func run() (bool, error) { return false, nil }
