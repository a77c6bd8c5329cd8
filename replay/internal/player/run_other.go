//go:build !(linux && amd64)

package player

import (
	"github.com/reprise-faas/reprise/internal/platform"
	"github.com/reprise-faas/reprise/recording"
)

func run(*recording.Recording, Options) (Result, error) {
	return Result{}, platform.Unsupported("replay")
}

func runInvocation(*recording.Recording, *recording.Invocation, Options) (Result, error) {
	return Result{}, platform.Unsupported("replay")
}

func makeKeyframe(*recording.Recording, uint32, uint64, Options, func(*recording.Event) error) error {
	return platform.Unsupported("replay")
}
