//go:build !(linux && amd64)

package rerun

import (
	"context"
	"io"

	"github.com/reprise-faas/reprise/internal/platform"
)

func record(context.Context, io.Reader, Options, Destination) ([]Recorded, error) {
	return nil, platform.Unsupported("rerun")
}
