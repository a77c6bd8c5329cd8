package likeness

import (
	"bytes"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/bodydiff"
	"github.com/reprise-faas/reprise/replay/internal/wire"
)

var (
	// fleeting matches the names of what signs a request, or tells it from its repetitions.
	fleeting = regexp.MustCompile(`(?i)signature|^sig$|nonce|^(x-)?(amz|goog|ms)-(date|expires|credential|security-token|algorithm|signedheaders)$|` +
		`^oauth_timestamp$|^awsaccesskeyid$|(request|correlation|trace|span|invocation|call)[-_]?id$|^trace(parent|state)$|^idempotency[-_]?key$`)
	// incidental matches the headers that say how or when a message travelled, and not what it means.
	incidental = regexp.MustCompile(`(?i)^(date|host|server|connection|keep-alive|content-length|transfer-encoding|te|trailer|expect|user-agent|` +
		`accept-encoding|content-md5|authorization|server-timing|baggage|b3|x-b3-.*|amz-sdk-.*|x-amz-(user-agent|content-sha256|trailer|checksum-.*|` +
		`sdk-checksum-algorithm|decoded-content-length)|x-(duration-seconds|start-time|response-time|runtime)|grpc-timeout|x-reprise-.*)$`)
)

// IsFleeting reports whether a parameter or a member with some name is a signature or a request's id.
func IsFleeting(name string) bool { return fleeting.MatchString(name) }

// Headers returns those that count when messages are compared, each with its values in one line.
func Headers(h http.Header) map[string]string {
	counted := map[string]string{}
	for name, values := range h {
		if !incidental.MatchString(name) && !IsFleeting(name) {
			counted[name] = strings.Join(values, ", ")
		}
	}
	if boundary := boundaryOf(h); boundary != "" {
		counted["Content-Type"] = strings.ReplaceAll(counted["Content-Type"], boundary, "BOUNDARY")
	}
	if counted["Content-Encoding"] == "aws-chunked" {
		delete(counted, "Content-Encoding")
	}
	return counted
}

func boundaryOf(h http.Header) string {
	_, parameters, _ := mime.ParseMediaType(h.Get("Content-Type"))
	return parameters["boundary"]
}

// Body returns what a message carries, however it was compressed or divided.
func Body(h http.Header, body []byte) []byte {
	body = bodydiff.Decode(h.Get("Content-Encoding"), body)
	if boundary := boundaryOf(h); boundary != "" {
		body = bytes.ReplaceAll(body, []byte(boundary), []byte("BOUNDARY"))
	}
	return body
}

// RequestBody is Body, with a form's fields as Target has a query's.
func RequestBody(q *wire.Request) []byte {
	body := Body(q.Header, q.Body)
	if strings.HasPrefix(q.Header.Get("Content-Type"), "application/x-www-form-urlencoded") && !bytes.HasPrefix(body, []byte("{")) {
		return []byte(canonicalQuery(string(body)))
	}
	return body
}

// Host returns a request's, without a port that goes without saying.
func Host(q *wire.Request) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(q.Host), ":443"), ":80")
}

// Target returns a request's path and query, in one spelling and without what is fleeting.
func Target(q *wire.Request) string {
	path, query, _ := strings.Cut(q.Target, "?")
	if query = canonicalQuery(query); query != "" {
		return path + "?" + query
	}
	return path
}

func canonicalQuery(query string) string {
	var kept []string
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		if plain, err := url.QueryUnescape(value); err == nil {
			value = strings.NewReplacer("%", "%25", "&", "%26").Replace(plain)
		}
		if pair != "" && !IsFleeting(name) {
			kept = append(kept, name+"="+value)
		}
	}
	// The order of one name's values may mean something.
	slices.SortStableFunc(kept, func(a, b string) int {
		return strings.Compare(a[:strings.IndexByte(a, '=')], b[:strings.IndexByte(b, '=')])
	})
	return strings.Join(kept, "&")
}

// IsS3 reports whether a request is signed as those to an object store are.
func IsS3(q *wire.Request) bool {
	return strings.Contains(q.Header.Get("Authorization"), "/s3/aws4_request") || strings.HasPrefix(q.Header.Get("Authorization"), "AWS ") ||
		strings.Contains(q.Target, "%2Fs3%2Faws4_request") || strings.Contains(q.Target, "AWSAccessKeyId=")
}

// BodyDifferences compares two requests' bodies, apart from members that are fleeting.
func BodyDifferences(a, b *wire.Request) []bodydiff.Difference {
	return slices.DeleteFunc(bodydiff.Compare(RequestBody(a), RequestBody(b)), func(d bodydiff.Difference) bool {
		// What is stored is all content.
		return !IsS3(a) && d.Before != "" && d.After != "" && IsFleeting(d.Path[strings.LastIndexByte(d.Path, '.')+1:])
	})
}
