package watchdogtest

import (
	"path/filepath"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// Binary returns the path of the static program fwatchdog, which all tests share and every user may run.
// TestMain must call e2etest.Main.
func Binary(t testing.TB) string {
	t.Helper()
	return e2etest.Go(t, filepath.Join(e2etest.Root(t), "internal", "watchdogtest", "fwatchdog"), "-ldflags=-s -w")
}
