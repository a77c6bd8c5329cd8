//go:build !(linux && amd64)

package conduct

import (
	"context"

	"github.com/reprise-faas/reprise/internal/platform"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/player"
)

// Listen only says that it cannot.
func (a *Account) Listen(context.Context, *recording.Recording, player.Options, func(*Episode) bool, func(*Episode)) error {
	a.Doubts["nothing was searched for secrets: "+platform.Unsupported("replay").Error()]++
	return nil
}
