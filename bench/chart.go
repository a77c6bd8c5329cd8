package main

import (
	"fmt"
	"math"
	"os"
	"strings"
)

// A chart draws the median latency of each workload that has one, as a ratio to native.
type chart struct{ lines []chartLine }

type chartLine struct {
	name      string
	estimates [armCount]estimate
}

const (
	chartLeft, chartWidth  = 250.0, 520.0
	chartTop, lineHeight   = 60.0, 20.0
	leastRatio, worstRatio = 0.9, 4.0
)

var chartColours = [armCount]string{control: "#999999", recorded: "#0072b2", straced: "#d55e00", underRR: "#009e73"}

// add leaves out the warm pool, whose ratios are of another order.
func (c *chart) add(workload string, rows []row) {
	if len(rows) > 0 && rows[0].label == medianLabel && !strings.Contains(workload, "/"+warm.name+"/") {
		c.lines = append(c.lines, chartLine{strings.TrimPrefix(workload, "function/"), rows[0].estimates})
	}
}

func chartX(ratio float64) float64 {
	return chartLeft + chartWidth*math.Log(min(max(ratio, leastRatio), worstRatio)/leastRatio)/math.Log(worstRatio/leastRatio)
}

func (c *chart) write(path string) error {
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	bottom := chartTop + lineHeight*float64(len(c.lines))
	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="%g" height="%g" font-family="sans-serif" font-size="12">`, chartLeft+chartWidth+30, bottom+10)
	draw(`<rect width="100%%" height="100%%" fill="white"/><text x="10" y="20">Median latency over native, with 95%% intervals</text>`)
	for _, ratio := range []float64{leastRatio, 1, 1.1, 1.25, 1.5, 2, 3, worstRatio} {
		draw(`<path d="M%.1f 52V%g" stroke="%s"/>`, chartX(ratio), bottom, map[bool]string{true: "black", false: "#dddddd"}[ratio == 1])
		draw(`<text x="%.1f" y="46" text-anchor="middle">%g%s</text>`, chartX(ratio), ratio, map[float64]string{worstRatio: "+"}[ratio])
	}
	var drawn [armCount]bool
	for i, line := range c.lines {
		y := chartTop + lineHeight*(float64(i)+0.5)
		draw(`<text x="%g" y="%g" text-anchor="end">%s</text>`, chartLeft-10, y+4, line.name)
		for a, e := range line.estimates {
			if y := y + 4*float64(arm(a)-recorded); e.value != 0 {
				draw(`<path d="M%.1f %gH%.1f" stroke="%s"/><circle cx="%.1f" cy="%[2]g" r="3" fill="%[4]s"/>`, chartX(e.low), y, chartX(e.high), chartColours[a], chartX(e.value))
				drawn[a] = true
			}
		}
	}
	for a := range armCount {
		if drawn[a] {
			draw(`<text x="%g" y="20" fill="%s">● %v</text>`, chartLeft+100*float64(a), chartColours[a], a)
		}
	}
	return os.WriteFile(path, []byte(svg.String()+"</svg>\n"), 0o644)
}
