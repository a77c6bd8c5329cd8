//go:build !(linux && amd64)

package rerun

import (
	"context"
	"io"

	"github.com/reprise-faas/reprise/internal/platform"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
)

func prepare(io.Writer, []Process) error { return platform.Unsupported("rerun") }
func runHelper() (bool, error)           { return false, nil }

func run(context.Context, io.Reader, Options, func(*Result) error) error {
	return platform.Unsupported("rerun")
}

func statements(*recording.Recording, *recording.Invocation, replay.Options) ([]recording.Moment, error) {
	return nil, platform.Unsupported("replay")
}
