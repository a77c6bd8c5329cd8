package stage

import (
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/report"
)

// maxBody is how much of a request's body is looked at.
const maxBody = 4 << 20

// Report tells what is known of the target's call without a replay. Its secrets are masked.
func (t Target) Report() *report.Report {
	return report.New(t.Recording, t.Invocation, report.Options{
		Masker: t.Masker, MaxBody: maxBody, Replay: func(_, _ io.Writer) error { return errors.ErrUnsupported },
	})
}

// Header returns the first value of one of a request's.
func Header(r *report.Report, name string) string {
	if r.Request != nil {
		for _, h := range r.Request.Headers {
			if strings.EqualFold(h.Name, name) {
				return h.Value
			}
		}
	}
	return ""
}

// Queued returns how long a call was at a gateway before its function began to read it. A gateway says when
// it got a call in a header, and so can anyone who calls a function directly.
func Queued(r *report.Report) time.Duration {
	const longest = 24 * time.Hour
	arrival, err := strconv.ParseInt(Header(r, "X-Start-Time"), 10, 64)
	if queued := r.Started.Sub(time.Unix(0, arrival)); err == nil && queued > 0 && queued < longest {
		return queued
	}
	return 0
}
