package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	memoryTarget = 64e6
	warmCalls    = 10_000 // from which on the supervisor's memory should be flat
)

// A watch follows what a supervisor uses. Its resident size includes the ring and its own program.
type watch struct {
	pid          int
	startCPU     time.Duration
	latest, peak float64 // the peak is from warmCalls on
	nextMark     int
	marks        []row

	helperPeaks map[string]float64 // VmHWM, by role
	helpersSeen time.Time
}

func newWatch(pid int) *watch {
	w := &watch{pid: pid, nextMark: warmCalls, helperPeaks: make(map[string]float64)}
	w.startCPU, _ = cpuTime(append([]int{pid}, w.sampleHelpers()...)) // if it has ended, the first sample fails too
	return w
}

// sampleHelpers returns the supervisor's children that run its own program, such as the standby. One
// that comes and goes between two samples is missed, but for its CPU time.
func (w *watch) sampleHelpers() (pids []int) {
	w.helpersSeen = time.Now()
	program := arguments(w.pid)[0]
	for _, pid := range family(w.pid)[1:] {
		if argv := arguments(pid); argv[0] == program && len(argv) == 2 {
			size, _ := memory(pid, "VmHWM") // it may have ended
			w.helperPeaks[argv[1]] = max(w.helperPeaks[argv[1]], size)
			pids = append(pids, pid)
		}
	}
	return pids
}

func (w *watch) sample(calls int) (err error) {
	if time.Since(w.helpersSeen) > time.Second {
		w.sampleHelpers()
	}
	if w.latest, err = memory(w.pid, "VmRSS"); err != nil || calls < warmCalls {
		return err
	}
	w.peak = max(w.peak, w.latest)
	if calls >= w.nextMark {
		w.marks = append(w.marks, memoryRow(fmt.Sprintf("supervisor's RSS at %d calls", calls), w.latest))
		w.nextMark *= 10
	}
	return nil
}

// rows is for when the last call has been stored.
func (w *watch) rows(calls int) ([]row, error) {
	sampleErr := w.sample(calls)
	highest, memoryErr := memory(w.pid, "VmHWM")
	used, cpuErr := cpuTime(append([]int{w.pid}, w.sampleHelpers()...))
	if err := errors.Join(sampleErr, memoryErr, cpuErr); err != nil {
		return nil, err
	}
	rows := append(w.marks,
		memoryRow("supervisor's RSS at the end", w.latest),
		memoryRow(fmt.Sprintf("  its peak from %d calls on, sampled", warmCalls), max(w.peak, w.latest)),
		memoryRow("  its peak since it started (VmHWM)", highest),
	)
	for _, role := range slices.Sorted(maps.Keys(w.helperPeaks)) {
		rows = append(rows, figure{label: role + "'s peak RSS", unit: formatBytes}.row(w.helperPeaks[role]))
	}
	perCall := float64(used-w.startCPU) / float64(calls)
	return append(rows, figure{label: "supervisor's CPU per call, with its helpers'", unit: formatNanoseconds}.row(perCall)), nil
}

func memoryRow(label string, size float64) row {
	return figure{label, formatBytes, memoryTarget}.row(size)
}

// arguments has at least one element, which is empty if the process is gone.
func arguments(pid int) []string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")
}
