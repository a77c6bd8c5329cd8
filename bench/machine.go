package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// chooseCores returns the first two cores that this process may use.
func chooseCores() (guest, client int, err error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return 0, 0, fmt.Errorf("list cores: %w", err)
	}
	if allowed.Count() < 2 {
		return 0, 0, errors.New("two cores are needed: one for the guest and one for its client")
	}
	var cores []int
	for core := 0; len(cores) < 2; core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores[0], cores[1], nil
}

// pinCaller keeps the calling goroutine on one core for good.
func pinCaller(core int) error {
	runtime.LockOSThread()
	var only unix.CPUSet
	only.Set(core)
	if err := unix.SchedSetaffinity(0, &only); err != nil {
		return fmt.Errorf("move to core %d: %w", core, err)
	}
	return nil
}

func describeMachine() string {
	return fmt.Sprintf("%s, %d cores, Linux %s, load average %s",
		procValue("cpuinfo", `model name\s*: (.*)`), runtime.NumCPU(),
		procValue("sys/kernel/osrelease", `(.*)`), procValue("loadavg", `(\S+)`))
}

// procValue returns what the pattern's group matches in a file under /proc.
func procValue(file, pattern string) string {
	text, err := os.ReadFile("/proc/" + file)
	match := regexp.MustCompile(pattern).FindSubmatch(text)
	if err != nil || match == nil {
		return "unknown"
	}
	return strings.TrimSpace(string(match[1]))
}
