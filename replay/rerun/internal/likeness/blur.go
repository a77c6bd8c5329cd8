// Package likeness says when two exchanges are the same but for what changes from one run to the next, and which
// exchanges change something at their server.
package likeness

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	timestamps = regexp.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?|\d{8}T\d{6}Z|` +
		`[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d GMT|\d{10,}(?:\.\d+)?`)
	// UUIDs matches those that are random.
	UUIDs = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}`)

	layouts = []string{"2006-01-02T15:04:05Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", "20060102T150405Z", http.TimeFormat}
)

// A Period is a stretch of the wall clock.
type Period struct{ From, Until time.Time }

// Blur replaces each time in a text that lies within the period with one word for its format.
func (p Period) Blur(text string) string {
	return timestamps.ReplaceAllStringFunc(text, func(written string) string {
		at, resolution, format := parseTime(written)
		if format == "" || at.Before(p.From.Truncate(resolution)) || at.After(p.Until) {
			return written
		}
		return "<" + format + ">"
	})
}

func parseTime(text string) (at time.Time, resolution time.Duration, format string) {
	whole, fraction, _ := strings.Cut(text, ".")
	if n, err := strconv.ParseInt(whole, 10, 64); err == nil {
		unit := map[int]time.Duration{10: time.Second, 13: time.Millisecond, 16: time.Microsecond, 19: time.Nanosecond}[len(whole)]
		if unit == 0 {
			return at, 0, ""
		}
		part, _ := strconv.ParseFloat("0."+fraction, 64)
		if at, resolution = time.Unix(0, n*int64(unit)+int64(part*float64(unit))), unit; fraction != "" {
			return at, time.Millisecond, "parts of " + unit.String()
		}
		return at, resolution, unit.String()
	}
	if text[0] <= '9' {
		text = strings.Replace(text, " ", "T", 1)
	}
	for _, layout := range layouts {
		if at, err := time.Parse(layout, text); err == nil && at.Nanosecond() == 0 {
			return at, time.Second, layout
		} else if err == nil {
			return at, time.Millisecond, layout
		}
	}
	return at, 0, ""
}
