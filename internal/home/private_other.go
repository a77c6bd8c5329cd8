//go:build !linux

package home

func isPrivate(string) bool { return false }
