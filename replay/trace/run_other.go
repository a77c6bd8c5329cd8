//go:build !(linux && amd64)

package trace

import (
	"context"
	"io"

	"github.com/reprise-faas/reprise/internal/platform"
)

func run(context.Context, Target, Options, io.Writer, func(float64)) (*story, error) {
	return nil, platform.Unsupported("replay")
}
