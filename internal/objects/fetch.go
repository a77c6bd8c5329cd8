package objects

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/reprise-faas/reprise/internal/printable"
)

// errDiffers means that a store has answered with something other than the bytes that were asked for.
var errDiffers = errors.New("the store answers with other content")

// fetch asks for a version's bytes from first up to end, and checks that they are what comes.
func (c *client) fetch(ctx context.Context, r reference, first, end uint64) (*http.Response, error) {
	response, err := c.get(ctx, r.bucket, r.key, url.Values{"versionId": {r.version}},
		http.Header{"Range": {fmt.Sprintf("bytes=%d-%d", first, end-1)}})
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPartialContent {
		return nil, readRefusal(response)
	}
	version, etag := response.Header.Get(versionHeader), etagOf(response.Header)
	got, ok := extentOf(response.StatusCode, response.Header)
	switch {
	case version != r.version:
		err = fmt.Errorf("%w: version %.100q", errDiffers, version)
	case etag != r.etag:
		err = fmt.Errorf("%w: its ETag is %.100q, and was %q", errDiffers, etag, r.etag)
	case !ok || uint64(got.offset) != first || uint64(got.size) != end-first:
		err = fmt.Errorf("%w: not the range from byte %d to %d", errDiffers, first, end-1)
	default:
		return response, nil
	}
	response.Body.Close()
	return nil, err
}

const versionHeader = "X-Amz-Version-Id"

func etagOf(h http.Header) string { return strings.Trim(h.Get("Etag"), `"`) }

// An extent is the part of an object that a response's body is.
type extent struct{ offset, size, total int64 }

// extentOf fails unless the head places the body beyond doubt.
func extentOf(status int, h http.Header) (e extent, ok bool) {
	e.size, ok = parseSize(strings.Join(h.Values("Content-Length"), ","))
	if !ok || h.Get("Transfer-Encoding") != "" {
		return extent{}, false
	}
	ranges := strings.Join(h.Values("Content-Range"), ",")
	if ranges == "" {
		e.total = e.size
		return e, status == http.StatusOK
	}
	span, total, _ := strings.Cut(ranges, "/")
	offset, size, spanOK := parseSpan(span, "bytes ")
	e.offset = offset
	e.total, ok = parseSize(total)
	return e, ok && spanOK && size == e.size && offset+size <= e.total
}

// parseSpan reads a unit and "FIRST-LAST".
func parseSpan(text, unit string) (offset, size int64, ok bool) {
	text, ok = strings.CutPrefix(text, unit)
	from, to, _ := strings.Cut(text, "-")
	first, firstOK := parseSize(from)
	last, lastOK := parseSize(to)
	if !ok || !firstOK || !lastOK || last < first {
		return 0, 0, false
	}
	return first, last - first + 1, true
}

// parseSize leaves room for adding up an upload's parts.
func parseSize(text string) (int64, bool) {
	n, err := strconv.ParseUint(text, 10, 48)
	if err != nil {
		return 0, false
	}
	return int64(n), true
}

// A refusal is a store's answer with a status of failure.
type refusal struct {
	status int
	code   string
}

func readRefusal(response *http.Response) *refusal {
	defer response.Body.Close()
	var body struct{ Code string }
	_ = xml.NewDecoder(io.LimitReader(response.Body, 16<<10)).Decode(&body) // the status will do
	return &refusal{response.StatusCode, body.Code}
}

func (r *refusal) Error() string {
	return strings.TrimSpace(fmt.Sprintf("status %d %.60s", r.status, printable.Text(r.code)))
}

// gone reports whether the store says that it has no such version. Some call an id that they do not
// know an invalid argument.
func (r *refusal) gone() bool {
	return r.status == http.StatusNotFound || r.status == http.StatusMethodNotAllowed || r.code == "InvalidArgument"
}

func (r *refusal) denied() bool {
	return r.status == http.StatusForbidden || r.status == http.StatusUnauthorized || strings.Contains(r.code, "Token")
}

// passing reports whether trying again might help.
func passing(err error) bool {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status >= 500 || r.status == http.StatusTooManyRequests || r.code == "RequestTimeout"
	}
	return !errors.Is(err, errDiffers)
}
