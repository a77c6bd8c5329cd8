//go:build !(linux && amd64)

package cache

import (
	"context"

	"github.com/reprise-faas/reprise/internal/platform"
	"github.com/reprise-faas/reprise/replay/internal/distillate"
)

var errPlatform = platform.Unsupported("replay")

func simulate(context.Context, Target, distillate.Config, bool, *Report) error { return errPlatform }
func findLeaks(context.Context, Target, []secret) (*Secrecy, error)            { return nil, errPlatform }
func distil(context.Context, Target, func() error, distillate.Projector) error { return errPlatform }
