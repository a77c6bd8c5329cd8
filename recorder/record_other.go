//go:build !(linux && amd64)

package recorder

import "github.com/reprise-faas/reprise/internal/platform"

func record(Options) (Result, error) { return Result{}, platform.Unsupported("recording") }

func openSandbox(SandboxOptions) (*Sandbox, error) { return nil, platform.Unsupported("recording") }

var helpers map[string]func() error
