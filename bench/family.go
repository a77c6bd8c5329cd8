package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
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

// sumOfStat adds up fields of /proc/PID/stat, numbered as in proc(5). It is 0 if the process is gone.
func sumOfStat(pid int, numbers ...int) (sum int64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	const firstAfterName = 3
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	for _, number := range numbers {
		if i := number - firstAfterName; i < len(fields) {
			value, _ := strconv.ParseInt(fields[i], 10, 64)
			sum += value
		}
	}
	return sum
}

// memory returns a size from /proc/PID/status, such as VmRSS, in bytes.
func memory(pid int, name string) (float64, error) {
	kibibytes, err := strconv.ParseFloat(procValue(fmt.Sprint(pid, "/status"), name+`:\s*(\d+)`), 64)
	if err != nil {
		return 0, fmt.Errorf("process %d has no %s: it has ended", pid, name)
	}
	return kibibytes * 1024, nil
}

// killFamily ends a process along with the guest or tracee that would outlive it.
func killFamily(p *os.Process) error {
	for _, pid := range family(p.Pid)[1:] {
		_ = unix.Kill(pid, unix.SIGKILL) // it may have ended already
	}
	return p.Kill()
}

// cpuTime returns what the processes have used so far, in all their threads. It reads the
// scheduler's clocks, which count nanoseconds where /proc counts ticks. Only ticks are to be had
// for the children that they have reaped, such as the forks that copy keyframes. The first
// process must still be there; any other that is gone has been counted by its parent.
func cpuTime(pids []int) (time.Duration, error) {
	var total time.Duration
	for i, pid := range pids {
		const schedulerClock = 2
		clock := int32(^pid<<3 | schedulerClock) // as clock_getcpuclockid(3) makes it
		var used unix.Timespec
		if err := unix.ClockGettime(clock, &used); err != nil && i == 0 {
			return 0, fmt.Errorf("CPU time of process %d: %w", pid, err)
		}
		const tick, childrenUser, childrenSystem = 10 * time.Millisecond, 16, 17
		total += time.Duration(used.Nano()) + tick*time.Duration(sumOfStat(pid, childrenUser, childrenSystem))
	}
	return total, nil
}
