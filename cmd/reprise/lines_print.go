package main

import (
	"fmt"
	"path"
	"strings"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/replay/debug"
)

func describePrinted(p debug.Printed) string {
	result := "= " + p.Value
	if p.Error != "" {
		result = "fails: " + p.Error
	}
	return printable.Code(fmt.Sprintf("%s:%d: %s %s", path.Base(p.File), p.Line, p.Expression, result)) + "\n"
}

// A lineDescriber says whose lines follow, whenever that changes.
type lineDescriber struct{ thread int }

func (d *lineDescriber) describe(l debug.Line) string {
	const placeWidth, textWidth = 20, 56
	var text strings.Builder
	row := func(place, code, values string) {
		code = strings.Repeat("  ", min(l.Depth, 20)) + code
		text.WriteString(printable.Code(strings.TrimRight(fmt.Sprintf("%-*s %-*s %s", placeWidth, place, textWidth, code, values), " ")) + "\n")
	}
	if d.thread != 0 && d.thread != l.Thread {
		fmt.Fprintf(&text, "-- thread %d\n", l.Thread)
	}
	if d.thread = l.Thread; l.First {
		row("", l.Function+"("+describeVariables(l.Given)+")", "")
	}
	row(fmt.Sprintf("%s:%d", path.Base(l.File), l.Line), l.Text, describeVariables(l.Changed))
	return text.String()
}

func describeVariables(variables []debug.Variable) string {
	const most = 80
	var texts []string
	for _, v := range variables {
		if value := []rune(v.Value); len(value) > most {
			v.Value = string(value[:most]) + "..."
		}
		texts = append(texts, v.Name+" = "+v.Value)
	}
	return strings.Join(texts, ", ")
}
