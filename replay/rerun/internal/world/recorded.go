//go:build linux && amd64

package world

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recorder"
)

// leavesAlone reports whether a question is none of the world's, as the program is being recorded. A replay knows
// only of what system calls write, so nothing may be patched. And the stub has to reach its supervisor.
func (w *World) leavesAlone(p *process, q *question) bool {
	switch {
	case w.setting.Recorder == "":
		return false
	case q.number == unix.SYS_CONNECT:
		return path.Dir(p.peer(q.args[1], q.args[2])) == recorder.SandboxMount
	}
	switch q.number {
	case unix.SYS_ARCH_PRCTL, unix.SYS_CLOCK_GETTIME, unix.SYS_GETTIMEOFDAY, unix.SYS_TIME, unix.SYS_FUTEX, unix.SYS_CLOCK_NANOSLEEP:
		return true
	}
	return false
}
