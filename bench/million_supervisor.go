package main

import (
	"errors"
	"fmt"
	"os"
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
}

func newWatch(pid int) *watch {
	used, _ := cpuTime([]int{pid}) // the first sample fails too if it has ended
	return &watch{pid: pid, startCPU: used, nextMark: warmCalls}
}

func (w *watch) sample(calls int) (err error) {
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
	used, cpuErr := cpuTime([]int{w.pid})
	if err := errors.Join(sampleErr, memoryErr, cpuErr); err != nil {
		return nil, err
	}
	rows := append(w.marks,
		memoryRow("supervisor's RSS at the end", w.latest),
		memoryRow(fmt.Sprintf("  its peak from %d calls on, sampled", warmCalls), max(w.peak, w.latest)),
		memoryRow("  its peak since it started (VmHWM)", highest),
	)
	for _, pid := range family(w.pid)[1:] {
		if size, err := memory(pid, "VmRSS"); err == nil && isStandby(pid) {
			rows = append(rows, figure{label: "standby's RSS", unit: formatBytes}.row(size))
		}
	}
	perCall := float64(used-w.startCPU) / float64(calls)
	return append(rows, figure{label: "supervisor's CPU per call", unit: formatNanoseconds}.row(perCall)), nil
}

func memoryRow(label string, size float64) row {
	return figure{label, formatBytes, memoryTarget}.row(size)
}

func isStandby(pid int) bool {
	arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return strings.Contains(string(arguments), "\x00standby\x00")
}
