//go:build !(linux && amd64)

package latency

import (
	"context"

	"github.com/reprise-faas/reprise/internal/platform"
)

func count(context.Context, Source, []*call, string) ([]*call, error) {
	return nil, platform.Unsupported("replay")
}
