package objects

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/s3auth"
	"github.com/reprise-faas/reprise/recording"
)

// S3's own limits.
const (
	maxKey     = 1024
	maxBucket  = 255
	maxVersion = 1024
)

// subresources are the things of an object, other than its content, that a query can name.
var subresources = []string{
	"acl", "attributes", "legal-hold", "renameObject", "restore", "retention", "select", "tagging", "torrent", "uploads",
}

// A transfer is a successful exchange with an S3 store about one object.
type transfer struct {
	Exchange
	address
	request   s3auth.Request
	proxied   bool
	signature *s3auth.Signature // nil if it is anonymous, or signed in a way that we do not know
}

// recognise returns nil for any other exchange.
func recognise(x Exchange, named hosts) *transfer {
	// Most traffic is not S3's, and should cost next to nothing.
	fromStore := x.Response.Get("X-Amz-Request-Id") != "" || x.Response.Get(versionHeader) != ""
	maybeSigned := strings.HasPrefix(x.Request.Get("Authorization"), "AWS") ||
		strings.Contains(x.Target, "X-Amz-Algorithm=") || strings.Contains(x.Target, "AWSAccessKeyId=")
	if x.Status/100 != 2 || !fromStore && !maybeSigned {
		return nil
	}
	t := &transfer{Exchange: x, request: s3auth.Request{Method: x.Method, Host: x.Request.Get("Host"), Header: x.Request}}
	target := x.Target
	if rest, ok := strings.CutPrefix(target, "http://"); ok {
		t.request.Host, target, _ = strings.Cut(rest, "/")
		t.proxied, target = true, "/"+target
	}
	var query string
	t.request.Path, query, _ = strings.Cut(target, "?")
	path, err := url.PathUnescape(t.request.Path)
	if err != nil || !strings.HasPrefix(t.request.Path, "/") || !validHost(t.request.Host) {
		return nil
	}
	if t.request.Query, err = url.ParseQuery(query); err != nil || slices.ContainsFunc(subresources, t.request.Query.Has) {
		return nil
	}
	t.signature, _ = s3auth.Parse(t.request)
	if t.signature == nil && !fromStore || t.signature != nil && t.signature.Service != "s3" {
		return nil
	}
	t.address = named.split(t.request.Host, path)
	if t.bucket == "" || t.key == "" || len(t.bucket) > maxBucket || len(t.key) > maxKey || len(t.version()) > maxVersion {
		return nil
	}
	return t
}

// version returns the one that was read or made. It is empty if the bucket keeps none.
func (t *transfer) version() string {
	if version := t.Response.Get(versionHeader); version != "null" {
		return version
	}
	return ""
}

// use copies its text, so as not to hold on to whole heads.
func (t *transfer) use(offset, size int64) *recording.ObjectUse {
	return &recording.ObjectUse{
		Bucket: strings.Clone(t.bucket), Key: strings.Clone(t.key), Version: strings.Clone(t.version()),
		Offset: offset, Size: size,
	}
}

// obstacle says why the body of a read cannot be asked for again, whoever asks, or returns "".
func (t *transfer) obstacle(placed bool) string {
	etag, part := t.Response.Get("Etag"), t.request.Query.Get("partNumber")
	switch {
	case t.Response.Get(versionHeader) == "null":
		return "the object was written while its bucket kept no versions; enable versioning, and write it again"
	case t.version() == "":
		return "the store named no version; enable versioning on the bucket, and write the object again"
	case t.has("X-Amz-Server-Side-Encryption-Customer-Algorithm"):
		return "the object is encrypted with a key that the function supplies (SSE-C); let the store keep the key"
	case !placed, part != "" && part != "1" && t.Response.Get("Content-Range") == "":
		return "the response has no plain length and range; read one range at a time, with no proxy that reframes it"
	case strings.HasPrefix(etag, "W/"), len(etag) > 256, t.has("X-Amz-Te"), t.has("X-Amz-Transfer-Encoding"), t.has("X-Minio-Extract"):
		return "the response may not be the object's own bytes; read it untransformed"
	case strings.Contains(t.request.Path, "+"):
		return "stores differ on what a + in a path means; write it as %2B"
	}
	for name := range t.request.Query {
		if !leavesContent(name) {
			return "the query has a parameter that may change the content; read the object without it"
		}
	}
	if !t.Peer.IsValid() {
		return "the connection was made while nothing was recorded; reads on a new one will be references"
	}
	return ""
}

func (t *transfer) has(header string) bool {
	return t.Request.Get(header) != "" || t.Response.Get(header) != ""
}

func leavesContent(parameter string) bool {
	switch parameter {
	case "versionId", "partNumber", "x-id", "AWSAccessKeyId", "Expires", "Signature":
		return true
	}
	return strings.HasPrefix(parameter, "response-") || strings.HasPrefix(strings.ToLower(parameter), "x-amz-")
}

// reach returns what a proof for this read is taken to hold for: as a rule, the keys with its prefix.
// But a server might resolve dots to another prefix, and an encoding might be a proxy's work.
func (t *transfer) reach() string {
	if encodingOf(t.Response) != "" || slices.Contains(strings.Split(t.key, "/"), "..") {
		return t.key + "?" + t.version() + "&" + encodingOf(t.Response)
	}
	return t.prefix()
}

func encodingOf(h http.Header) string {
	// Some stores keep the word for an upload's framing as if it were the object's encoding.
	if encoding := strings.Join(h.Values("Content-Encoding"), ","); encoding != "identity" && encoding != "aws-chunked" {
		return encoding
	}
	return ""
}
