package main

import (
	"fmt"
	"slices"
	"time"
)

// A unit puts a figure into words.
type unit func(float64) string

func formatCount(n float64) string {
	return fmt.Sprintf("%.0f", n)
}

func formatBytes(n float64) string {
	switch {
	case n < 1e4:
		return fmt.Sprintf("%.0f bytes", n)
	case n < 1e6:
		return fmt.Sprintf("%.0f KB", n/1e3)
	default:
		return fmt.Sprintf("%.1f MB", n/1e6)
	}
}

// A figure is a measurement of the recorded arm that is compared with no other.
type figure struct {
	label  string
	unit   unit
	target float64 // the most that it may be; 0 for no target
}

func (f figure) row(value float64) row {
	r := row{label: f.label}
	r.cells[recorded] = f.unit(value)
	if f.target != 0 {
		r.verdict = judgeExactly(f.unit, value, f.target)
	}
	return r
}

// spreadRow gives the median and the worst of some values, and judges the worst.
func (f figure) spreadRow(values []float64) row {
	r := f.row(slices.Max(values))
	r.cells[recorded] = f.unit(median(values)) + " / " + r.cells[recorded]
	return r
}

// costRow judges a command's worst run. Its median CPU time tells a slow command from a busy machine.
func costRow(label string, target time.Duration, runs ...cost) row {
	var wall, cpu []float64
	for _, c := range runs {
		wall, cpu = append(wall, c.wall), append(cpu, c.cpu)
	}
	f := figure{fmt.Sprintf("%-52s CPU %s", label, formatNanoseconds(median(cpu))), formatNanoseconds, float64(target)}
	if len(runs) == 1 {
		return f.row(wall[0])
	}
	return f.spreadRow(wall)
}

// faultRow counts something of which there must be none.
func faultRow(label string, count int) row {
	r := figure{label: label, unit: formatCount}.row(float64(count))
	r.verdict = judgeExactly(formatCount, float64(count), 0)
	return r
}

func judgeExactly(u unit, value, target float64) string {
	return u(target) + ": " + verdict(estimate{value, value, value}, target)
}
