//go:build !(linux && amd64)

package debug

func stacks(Target, []uint64) (map[uint64][]Frame, error) { return nil, errPlatform }
