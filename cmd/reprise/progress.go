package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

// A progress is a bar on a terminal's stderr. It appears only once the work has taken a while.
type progress struct {
	unit        string
	began, next time.Time
	shown       bool
}

func newProgress(unit string) *progress {
	p := &progress{unit: unit, began: time.Now()}
	if term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb" {
		p.next = p.began.Add(time.Second)
	}
	return p
}

func (p *progress) show(done, total int) {
	const width, interval = 30, 100 * time.Millisecond
	if p.next.IsZero() || total <= 0 || time.Now().Before(p.next) && (p.shown || time.Since(p.began) < time.Second) {
		return
	}
	filled, left := width*min(done, total)/total, ""
	if done > 0 {
		left = fmt.Sprintf(", %v left", (time.Since(p.began) / time.Duration(done) * time.Duration(total-done)).Round(time.Second))
	}
	fmt.Fprintf(os.Stderr, "\r[%s%s] %d of %d %s%s\x1b[K", strings.Repeat("=", filled), strings.Repeat(" ", width-filled), done, total, p.unit, left)
	p.next, p.shown = time.Now().Add(interval), true
}

// clear makes way for other output.
func (p *progress) clear() {
	if p.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		p.shown = false
	}
}
