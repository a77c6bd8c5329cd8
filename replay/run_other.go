//go:build !(linux && amd64)

package replay

import (
	"github.com/reprise-faas/reprise/internal/platform"
	"github.com/reprise-faas/reprise/recording"
)

func run(*recording.Recording, Options) (Result, error) {
	return Result{}, platform.Unsupported("replay")
}
