// Command containerd-shim-reprise-v1 is the containerd runtime io.containerd.reprise.v1, which records
// the containers that it runs.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/reprise-faas/reprise/internal/slim"
	"github.com/reprise-faas/reprise/recorder"
	"github.com/reprise-faas/reprise/shim"
)

func main() {
	slim.Soon()
	ran, err := recorder.RunHelper()
	if !ran {
		ran, err = shim.Run()
	}
	if !ran {
		err = errors.New("this program is for containerd to run, on Linux, under the name containerd-shim-reprise-v1")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "reprise:", err)
		os.Exit(125)
	}
}
