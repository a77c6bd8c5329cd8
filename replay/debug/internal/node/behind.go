//go:build linux && amd64

package node

import (
	"slices"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

// Behind goes to the last of the user's lines that began before an event, and returns its task. Most system
// calls are made later, by the event loop or its pool, with no JavaScript on the stack.
func (p *Program) Behind(event int) (task uint64, err error) {
	for _, e := range slices.Backward(p.trace.entries[:p.trace.countAt(event)]) {
		if e.User && e.thrown == nil {
			return e.Thread, p.Go(e.Hit)
		}
	}
	return 0, p.Rewind(program.Backwards)
}
