package recorder

import (
	"syscall"

	"github.com/reprise-faas/reprise/internal/platform"
)

type sandbox struct{}

func openSandbox(SandboxOptions) (*Sandbox, error) { return nil, platform.Unsupported("recording") }

func (sandbox) ended(int, syscall.WaitStatus) {}
func (sandbox) close() error                  { return nil }
