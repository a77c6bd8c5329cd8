//go:build !(linux && amd64)

package debug

import (
	"io"

	"github.com/reprise-faas/reprise/internal/platform"
)

var errPlatform = platform.Unsupported("replay")

func serveDAP(Target, io.Reader, io.Writer) error           { return errPlatform }
func serveGDB(Target, io.Reader, io.Writer) error           { return errPlatform }
func sources(Target) (map[string][]byte, error)             { return nil, errPlatform }
func count(Target) (uint64, error)                          { return 0, errPlatform }
func listPrints(Target, []Print, func(Printed) error) error { return errPlatform }
func listLines(Target, int) ([]Line, bool, error)           { return nil, false, errPlatform }
func part(a, b Target) (*Parting, error)                    { return nil, errPlatform }
