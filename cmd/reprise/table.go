package main

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/printable"
)

// list prints an operation's values as JSON Lines, or as rows of cells with notes below them.
func list[Q, R any](where *targetFlags, op *operation.Operation[Q, R], q Q, asJSON bool, row func(R) (cells, notes []string), heads ...string) error {
	t := table{out: bufio.NewWriterSize(where.streams.Stdout, 64<<10), heads: heads}
	encoder := operation.NewEncoder(t.out)
	err := run(where, op, q, func(value R) error {
		if asJSON {
			return encoder.Encode(value)
		}
		return t.add(row(value))
	})
	return cmp.Or(t.flush(), err)
}

// A table aligns a page of rows at a time, so that it can print any number. Columns never shrink.
type table struct {
	out         *bufio.Writer
	heads       []string
	widths      []int
	rows, notes [][]string
}

func (t *table) add(cells, notes []string) error {
	const page, widest = 1000, 40
	if t.widths == nil {
		t.widths = make([]int, len(t.heads))
		_ = t.add(slices.Clone(t.heads), nil) // it prints nothing yet
	}
	for i, cell := range cells {
		cells[i] = readable(cell)
		if width := utf8.RuneCountInString(cells[i]); width <= widest {
			t.widths[i] = max(t.widths[i], width)
		}
	}
	if t.rows, t.notes = append(t.rows, cells), append(t.notes, notes); len(t.rows) < page {
		return nil
	}
	return t.flush()
}

func (t *table) flush() error {
	for i, cells := range t.rows {
		last := len(cells) - 1
		for j, cell := range cells[:last] {
			fmt.Fprintf(t.out, "%-*s  ", t.widths[j], cell)
		}
		fmt.Fprintln(t.out, cells[last])
		for _, note := range t.notes[i] {
			fmt.Fprintln(t.out, "   ", readable(note))
		}
	}
	t.rows, t.notes = t.rows[:0], t.notes[:0]
	return t.out.Flush()
}

// readable leaves quotation marks alone, since log lines are often JSON.
func readable(text string) string { return strings.ReplaceAll(printable.Text(text), `\"`, `"`) }

func localTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format("2006-01-02 15:04:05.000")
}

// roundDuration keeps three digits.
func roundDuration(d time.Duration) time.Duration {
	unit := time.Microsecond
	for unit < time.Second && d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit)
}
