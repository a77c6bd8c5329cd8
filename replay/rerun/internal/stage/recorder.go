//go:build linux && amd64

package stage

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recorder"
)

// mountRecorder shows the folder with a recorder's launcher and socket, if there is one.
func mountRecorder(folder string) error {
	if folder == "" {
		return nil
	} else if err := os.MkdirAll(sandbox+recorder.SandboxMount, 0o755); err != nil {
		return err
	}
	return mount(machine+folder, sandbox+recorder.SandboxMount, "", unix.MS_BIND, "")
}
