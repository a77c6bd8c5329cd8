//go:build !linux

package slim

func unmapProgram() {}
