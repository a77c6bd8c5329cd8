//go:build !linux

package verify

func pin(int) (undo func()) { return func() {} }
