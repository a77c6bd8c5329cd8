package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
)

// A row is one line of the report.
type row struct {
	label     string
	cells     [armCount]string
	verdict   string
	estimates [armCount]estimate // behind the cells, for a chart
}

// A comparison says how samples become a row.
type comparison struct {
	label    string
	relation relation
	unit     unit    // of the native figure; nanoseconds unless it is set
	typical  bool    // whether to report the median round instead of the mean of all
	target   float64 // the most that the recorded arm may show; 0 for no target
}

func (c comparison) row(s samples) row {
	center, statistic := mean, c.relation.overall
	if c.typical {
		center, statistic = median, c.relation.typically
	}
	return c.estimatedRow(center(s[native]), func(a arm) (estimate, bool) {
		if len(s[a]) == 0 {
			return estimate{}, false
		}
		return bootstrap(s[a], s[native], statistic), true
	})
}

// tailRow compares the p99 of all of each arm's calls.
func (c comparison) tailRow(latencies [armCount][][]float64) row {
	baseline, rounds := newPool(latencies[native]), len(latencies[native])
	return c.estimatedRow(resample(rounds, baseline.p99).value, func(a arm) (estimate, bool) {
		if len(latencies[a]) == 0 {
			return estimate{}, false
		}
		own := newPool(latencies[a])
		return resample(rounds, func(drawn []int) float64 { return c.relation.of(own.p99(drawn), baseline.p99(drawn)) }), true
	})
}

func (c comparison) estimatedRow(baseline float64, estimateOf func(arm) (e estimate, ran bool)) row {
	r := row{label: c.label}
	if r.cells[native] = formatNanoseconds(baseline); c.unit != nil {
		r.cells[native] = c.unit(baseline)
	}
	for a := control; a < armCount; a++ {
		if e, ran := estimateOf(a); ran {
			r.cells[a], r.estimates[a] = c.relation.format(e), e
		}
	}
	if c.target != 0 {
		r.verdict = c.judge(r.estimates[recorded])
	}
	return r
}

// worstRow reports each arm's worst round, and the slowest native one. A maximum has no interval.
func (c comparison) worstRow(s samples) row {
	r := row{label: c.label}
	r.cells[native] = formatNanoseconds(slices.Max(s[native]))
	for _, a := range []arm{control, recorded, straced} {
		worst := math.Inf(-1)
		for round, value := range s[a] {
			worst = max(worst, c.relation.of(value, s[native][round]))
		}
		r.cells[a] = c.relation.formatValue(worst)
		if a == recorded && c.target != 0 {
			r.verdict = c.judge(estimate{worst, worst, worst})
		}
	}
	return r
}

func (c comparison) judge(e estimate) string {
	return fmt.Sprintf("%s: %s", c.relation.formatValue(c.target), verdict(e, c.target))
}

func logRow(bytes float64, operation string) row {
	r := row{label: "log"}
	r.cells[recorded] = fmt.Sprintf("%.1f bytes/%s", bytes, operation)
	if bytes >= 1e4 {
		r.cells[recorded] = fmt.Sprintf("%.0f KB/%s", bytes/1e3, operation)
	}
	return r
}

// verdict is firm only when the whole interval lies on one side of the target.
func verdict(e estimate, target float64) string {
	switch {
	case e.high <= target:
		return "met"
	case e.low > target:
		return "MISSED"
	default:
		return "inconclusive"
	}
}

func (r relation) format(e estimate) string {
	widest := max(-e.low, e.high)
	switch {
	case r == ratio && e.value < 10:
		return fmt.Sprintf("%.3f [%.3f, %.3f]", e.value, e.low, e.high)
	case r == ratio:
		return fmt.Sprintf("%.1f [%.1f, %.1f]", e.value, e.low, e.high)
	case widest < 1e4:
		return fmt.Sprintf("%+.0f ns [%.0f, %.0f]", e.value, e.low, e.high)
	case widest < 1e6:
		return fmt.Sprintf("%+.0f us [%.0f, %.0f]", e.value/1e3, e.low/1e3, e.high/1e3)
	default:
		return fmt.Sprintf("%+.1f ms [%.1f, %.1f]", e.value/1e6, e.low/1e6, e.high/1e6)
	}
}

func (r relation) formatValue(value float64) string {
	switch {
	case r == ratio:
		return fmt.Sprintf("%.2f", value)
	case value < 0:
		return "-" + formatNanoseconds(-value)
	default:
		return "+" + formatNanoseconds(value)
	}
}

func formatNanoseconds(ns float64) string {
	switch {
	case ns < 1e4:
		return fmt.Sprintf("%.0f ns", ns)
	case ns < 1e6:
		return fmt.Sprintf("%.1f us", ns/1e3)
	case ns < 1e9:
		return fmt.Sprintf("%.1f ms", ns/1e6)
	default:
		return fmt.Sprintf("%.2f s", ns/1e9)
	}
}

func printHeading(w io.Writer, machine string) {
	fmt.Fprintln(w, machine)
	fmt.Fprintf(w, "Figures are ratios to native, or time added to it, with %.0f%% confidence intervals.\n", 100*confidence)
	fmt.Fprint(w, "CPU time includes the supervisor's or strace's. A / B is a median and the worst, which is judged.\n\n")
	titles := row{verdict: "target"}
	for a := range underRR {
		titles.cells[a] = a.String()
	}
	printRow(w, titles)
}

// printRow uses fixed widths, so that each workload can be shown as soon as it is done. A label may
// run on through the columns that are empty.
func printRow(w io.Writer, r row) {
	others := fmt.Sprintf("%-13s %8s  %-21s %s", r.label, r.cells[native], r.cells[control], r.cells[straced])
	line := fmt.Sprintf("  %-67s %-21s %s", strings.TrimRight(others, " "), r.cells[recorded], r.verdict)
	if r.cells[underRR] != "" {
		line = fmt.Sprintf("%-112s rr %s", line, r.cells[underRR])
	}
	fmt.Fprintln(w, strings.TrimRight(line, " "))
}

// progress says what a long workload is doing. It stays out of the report.
func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "  ... "+format+"\n", args...)
}
