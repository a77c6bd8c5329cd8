package s3auth

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const (
	algorithm  = "AWS4-HMAC-SHA256"
	timeLayout = "20060102T150405Z"
	dayLayout  = "20060102"

	unsignedPayload = "UNSIGNED-PAYLOAD"
	emptyPayload    = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
)

// A Request is the head of an HTTP request.
type Request struct {
	Method string
	Host   string
	Path   string // escaped, as on the request line
	Query  url.Values
	Header http.Header
}

// EscapePath gives a path the one spelling that every S3 server takes and signs alike.
func EscapePath(path string) string { return strings.ReplaceAll(escape(path), "%2F", "/") }

func escape(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

// EncodeQuery does the same for a query.
func EncodeQuery(query url.Values) string { return encodeQueryWithout(query, "") }

func encodeQueryWithout(query url.Values, omitted string) string {
	var pairs [][2]string
	for name, values := range query {
		for _, value := range values {
			if name != omitted {
				pairs = append(pairs, [2]string{escape(name), escape(value)})
			}
		}
	}
	slices.SortFunc(pairs, func(a, b [2]string) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1])) })
	parts := make([]string, len(pairs))
	for i, pair := range pairs {
		parts[i] = pair[0] + "=" + pair[1]
	}
	return strings.Join(parts, "&")
}

// scope returns what a version 4 signing key is good for.
func (s *Signature) scope() string {
	return s.Time.Format(dayLayout) + "/" + s.Region + "/" + s.Service + "/aws4_request"
}

func (s *Signature) signingKey(secret string) []byte {
	key := []byte("AWS4" + secret)
	for part := range strings.SplitSeq(s.scope(), "/") {
		key = mac(key, part)
	}
	return key
}

// textV4 returns the text that is signed for a request.
func (s *Signature) textV4(r Request) string {
	lines := []string{r.Method, r.Path, encodeQueryWithout(r.Query, "X-Amz-Signature")}
	for _, name := range s.Headers {
		value := r.Host
		if name != "host" {
			value = strings.Join(r.Header.Values(name), ",")
		}
		lines = append(lines, name+":"+strings.Join(strings.FieldsFunc(value, isBlank), " "))
	}
	lines = append(lines, "", strings.Join(s.Headers, ";"), s.Payload)
	return s.text(algorithm, digest([]byte(strings.Join(lines, "\n"))))
}

func (s *Signature) text(kind string, lines ...string) string {
	return strings.Join(append([]string{kind, s.Time.Format(timeLayout), s.scope()}, lines...), "\n")
}

func isBlank(r rune) bool { return r == ' ' || r == '\t' }

func mac(key []byte, text string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
