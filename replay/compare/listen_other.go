//go:build !(linux && amd64)

package compare

import (
	"github.com/reprise-faas/reprise/internal/platform"
	"github.com/reprise-faas/reprise/replay/internal/wire"
)

func listen(Call) ([]*wire.Exchange, error) { return nil, platform.Unsupported("replay") }
