package compare

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/wire"
)

// A Verb is what is done to an object.
type Verb string

// The verbs.
const (
	Read   Verb = "read"
	Write  Verb = "write"
	Delete Verb = "delete"
)

var verbs = map[string]Verb{http.MethodGet: Read, http.MethodHead: Read, http.MethodPut: Write, http.MethodPost: Write, http.MethodDelete: Delete}

type objectUse struct {
	verb    Verb
	name    string
	version string // or in a bucket that keeps none, the ETag
}

func objectName(bucket, key string) string { return "s3://" + bucket + "/" + key }

var (
	bucketInHost = regexp.MustCompile(`^(.+)\.s3[.-]`)
	// ownParameter matches those with which a request is still about an object's content.
	ownParameter = regexp.MustCompile(`(?i)^(versionId|x-id|x-amz-.*|response-.*|AWSAccessKeyId|Signature|Expires)$`)
)

// objectOf returns nil for a request that neither reads an object nor changes it. The recorder has told most from
// other requests, but none within TLS.
func objectOf(q *wire.Request, answer http.Header, inv *recording.Invocation) *objectUse {
	u, err := url.ParseRequestURI(q.Target)
	if err != nil || verbs[q.Method] == "" || !concernsContent(q.Method, u.Query()) {
		return nil
	}
	use := &objectUse{verb: verbs[q.Method], version: answer.Get("X-Amz-Version-Id")}
	if use.version == "" || use.version == "null" {
		use.version = answer.Get("ETag")
	}
	i := slices.IndexFunc(inv.Timeline, func(m recording.Moment) bool {
		return m.Object != nil && strings.HasSuffix(withoutQuery(m.Text), q.Host+withoutQuery(q.Target))
	})
	bucket, key, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
	switch match := bucketInHost.FindStringSubmatch(q.Host); {
	case i >= 0:
		bucket, key = inv.Timeline[i].Object.Bucket, inv.Timeline[i].Object.Key
	case !strings.Contains(cmp.Or(q.Header.Get("Authorization"), u.Query().Get("X-Amz-Credential")), "/s3/aws4_request"):
		return nil
	case match != nil:
		bucket, key = match[1], strings.TrimPrefix(u.Path, "/")
	}
	if use.name = objectName(bucket, key); key == "" {
		return nil
	}
	return use
}

// concernsContent takes an upload in parts for one write, at its completion.
func concernsContent(method string, query url.Values) bool {
	if method == http.MethodPost {
		return query.Has("uploadId")
	}
	for name := range query {
		if !ownParameter.MatchString(name) && (name != "partNumber" || verbs[method] != Read) {
			return false
		}
	}
	return true
}
