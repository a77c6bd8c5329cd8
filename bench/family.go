package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// family returns pid and then its descendants, each parent before its children.
func family(pid int) []int {
	children := make(map[int][]int)
	entries, _ := filepath.Glob("/proc/[0-9]*") // fails only on a bad pattern
	for _, entry := range entries {
		name := filepath.Base(entry)
		child, _ := strconv.Atoi(name)
		// A process that has just ended has no parent to read.
		if parent, err := strconv.Atoi(procValue(name+"/status", `PPid:\s*(\d+)`)); err == nil {
			children[parent] = append(children[parent], child)
		}
	}
	members := []int{pid}
	for i := 0; i < len(members); i++ {
		members = append(members, children[members[i]]...)
	}
	return members
}

// killFamily ends a process along with the guest or tracee that would outlive it.
func killFamily(p *os.Process) error {
	for _, pid := range family(p.Pid)[1:] {
		_ = unix.Kill(pid, unix.SIGKILL) // it may have ended already
	}
	return p.Kill()
}

// cpuTime returns what the processes have used so far, in all their threads. It reads the
// scheduler's clocks, which count nanoseconds where /proc counts ticks.
func cpuTime(pids []int) (time.Duration, error) {
	var total time.Duration
	for _, pid := range pids {
		const schedulerClock = 2
		clock := int32(^pid<<3 | schedulerClock) // as clock_getcpuclockid(3) makes it
		var used unix.Timespec
		if err := unix.ClockGettime(clock, &used); err != nil {
			return 0, fmt.Errorf("CPU time of process %d: %w", pid, err)
		}
		total += time.Duration(used.Nano())
	}
	return total, nil
}
