package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/provider/internal/logs"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
)

type logQuery struct {
	instance string
	since    time.Time
	tail     int // or all, unless above 0
	follow   bool
}

func parseLogQuery(values url.Values) (q logQuery, err error) {
	var errs [4]error
	q.instance = values.Get("instance")
	q.tail, errs[0] = strconv.Atoi(cmp.Or(values.Get("tail"), "0"))
	q.follow, errs[1] = strconv.ParseBool(cmp.Or(values.Get("follow"), "false"))
	if since := values.Get("since"); since != "" {
		q.since, errs[2] = time.Parse(time.RFC3339, since)
	}
	if values.Get("name") == "" {
		errs[3] = errors.New("there is no name")
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return q, openfaas.Errorf(http.StatusUnprocessableEntity,
			"give a name, and optionally tail as a number, follow as true or false, and since as in RFC 3339: %.200v", err)
	}
	return q, nil
}

func (q logQuery) rejects(line logs.Line) bool {
	return line.Time.Before(q.since) || q.instance != "" && line.Instance != q.instance
}

func (g *Gateway) logs(r request) error {
	q, err := parseLogQuery(r.URL.Query())
	name := r.name(r.URL.Query().Get("name"), "")
	if err := cmp.Or(r.need(name.Namespace, access.Reveal, access.Deploy), err); err != nil {
		return err
	}
	f, err := g.fleet.Function(name)
	if err != nil {
		return err
	}
	r.w.Header().Set("Content-Type", "application/x-ndjson")
	encoder, control := json.NewEncoder(r.w), http.NewResponseController(r.w)
	for next := uint64(0); ; q.tail = 0 {
		lines, after, grown := f.Logs.Since(next)
		if lines, next = slices.DeleteFunc(lines, q.rejects), after; q.tail > 0 {
			lines = lines[max(len(lines)-q.tail, 0):]
		}
		_ = control.SetWriteDeadline(time.Now().Add(bodyPatience))
		for _, l := range lines {
			// Flush tells of an error.
			_ = encoder.Encode(openfaas.LogMessage{Name: name.Function, Namespace: name.Namespace, Instance: l.Instance, Timestamp: l.Time, Text: l.Text})
		}
		if control.Flush() != nil || !q.follow {
			return nil
		}
		_ = control.SetWriteDeadline(time.Time{})
		select {
		case <-grown:
		case <-g.quiet:
			return nil
		case <-f.Gone():
			return nil
		case <-r.Context().Done():
			return nil
		}
		if _, err := g.Authority.Authenticate(r.Request); err != nil { // a token may have been revoked
			return nil
		}
	}
}
