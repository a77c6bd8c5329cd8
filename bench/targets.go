package main

import "fmt"

// targets are the most that a recorded call may cost, as ratios to native. 0 is none.
type targets struct{ p50, p99, cpu float64 }

var (
	computeTargets   = targets{1.02, 1.05, 1.03}
	versionedTargets = targets{1.05, 1.10, 1.10}
	keptBytesTargets = targets{1.15, 1.30, 0}
	echoTargets      = targets{1.05, 1.15, 1.10}
	sandboxTargets   = targets{1.05, 1.15, 1.20}
	coldTargets      = targets{1.10, 1.20, 1.15}
	warmTargets      = targets{0.30, 0.50, 0}
)

const medianLabel = "p50"

func (t targets) rows(r result) []row {
	return []row{
		comparison{label: medianLabel, typical: true, target: t.p50}.row(r.median),
		comparison{label: "p99", target: t.p99}.tailRow(r.latencies),
		comparison{label: "throughput", unit: func(rate float64) string { return fmt.Sprintf("%.1f/s", rate) }}.row(r.rate),
		comparison{label: "CPU", target: t.cpu}.row(r.cpu),
		logRow(r.logBytes, "call"),
	}
}
