//go:build !(linux && amd64)

package provider

import (
	"context"

	"github.com/reprise-faas/reprise/internal/platform"
)

func run(context.Context, Config) error { return platform.Unsupported("the platform") }

func runHelper() (bool, error) { return false, nil }
