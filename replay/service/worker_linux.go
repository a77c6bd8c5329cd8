package service

import (
	"context"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// ownCommand runs this very program, even if its file has been replaced.
func ownCommand(ctx context.Context, args ...string) (*exec.Cmd, error) {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", args...)
	cmd.Args[0] = os.Args[0]
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd, nil
}

// yieldToFunctions makes a worker the last to get the CPU, and the first to be killed for memory. It also
// ends the worker with the service. Pdeathsig would end it with whichever thread has started it.
func yieldToFunctions(unhurried bool) {
	niceness := 5
	if unhurried {
		niceness = 10 // any lower, and a busy machine would never finish a round
	}
	_ = unix.Setpriority(unix.PRIO_PGRP, 0, niceness) // by the group, to reach every thread
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	go func() {
		for stdout := []unix.PollFd{{Fd: 1}}; stdout[0].Revents == 0; { // until its reader is gone
			_, _ = unix.Poll(stdout, -1)
		}
		os.Exit(1)
	}()
}
