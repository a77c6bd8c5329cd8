//go:build linux && amd64

package supervisor

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
)

// ending says how a process that is not the supervisor's child has ended. A signal of 0 is unknown.
func (p *process) ending() (recording.Ending, int64) {
	switch {
	case p.neverRan:
		return recording.Exited, 0
	case p.scribe.exit != nil:
		return recording.Exited, *p.scribe.exit
	}
	switch status, known := p.status(); {
	case known && status.Signaled():
		return recording.Killed, int64(status.Signal())
	case known: // in a gap
		return recording.Exited, int64(status.ExitStatus())
	}
	return recording.Killed, p.scribe.suicide.signal
}

// status is in /proc until the process is reaped, and from Linux 6.15 on in its pidfd after that.
func (p *process) status() (_ unix.WaitStatus, known bool) {
	const stateField, statusField = 0, 49 // after the name
	if p.pidfd == nil {
		return 0, false
	}
	stat := readText(fmt.Sprintf("/proc/%d/stat", p.pid))
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) > statusField && fields[stateField] == "Z" {
		// It reads as 0 to one who may not trace the process.
		if status, _ := strconv.Atoi(fields[statusField]); status != 0 {
			return unix.WaitStatus(status), true
		}
	}
	info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
	err := unix.IoctlPidfdInfo(int(p.pidfd.Fd()), &info)
	return unix.WaitStatus(info.Exit_code), err == nil && info.Mask&unix.PIDFD_INFO_EXIT != 0
}

// A suicide follows a process's calls, to tell an abort from a kill where the kernel does not.
type suicide struct {
	pid    uint32 // as the process knows it
	signal int64  // that it has sent itself, and has done nothing since but unblock
}

func (s *suicide) observe(call uint32, args *[6]uint64) {
	switch {
	case call == unix.SYS_RT_SIGPROCMASK:
	case call == unix.SYS_TGKILL && uint32(args[0]) == s.pid:
		s.signal = int64(uint8(args[2]))
	case call == unix.SYS_TKILL, call == unix.SYS_KILL && uint32(args[0]) == s.pid:
		s.signal = int64(uint8(args[1]))
	default:
		s.signal = 0
	}
}
