package compare

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/wire"
)

func TestLostUpdates(t *testing.T) {
	// Each step is a call, a verb, a version, a status, and when it began and ended.
	for name, c := range map[string]struct{ steps, want string }{
		"a race":             {"a read 0 200 0 1, b read 0 200 2 3, a write 1 200 4 5, b write 2 200 6 7", "[{1 2 3}]"},
		"in turn":            {"a read 0 200 0 1, a write 1 200 2 3, b read 1 200 4 5, b write 2 200 6 7", "[]"},
		"seen before it was": {"a write 1 200 0 9, b read 1 200 2 3, b write 2 200 10 11", "[]"},
		"a slow read":        {"a write 1 200 1 2, b read 0 200 0 3, b write 2 200 4 5", "[{1 0 2}]"},
		"a stale version":    {"a write 1 200 0 1, a write 2 200 2 3, b read 1 200 4 5, b write 3 200 6 7", "[{2 1 3}]"},
		"refused, and again": {"b read 0 200 0 1, a write 1 200 2 3, b write - 412 4 5, b read 1 200 6 7, b write 2 200 8 9", "[]"},
		"both create":        {"a read - 404 0 1, b read - 404 2 3, a write 1 200 4 5, b write 2 200 6 7", "[{1 2 3}]"},
		"a blind write":      {"a write 1 200 0 1, b write 2 200 2 3", "[]"},
		"a failed rival":     {"b read 0 200 0 1, a write - 500 2 3, b write 2 200 4 5", "[]"},
		"a deletion":         {"b read 0 200 0 1, a delete 1 204 2 3, b write 2 200 4 5", "[{0 1 2}]"},
		"written twice":      {"b read 0 200 0 1, a write 1 200 2 3, b write 2 200 4 5, b write 3 200 6 7", "[{0 1 2}]"},
		"an ETag comes back": {`a write "x" 200 0 1, b read "x" 200 2 3, a write "y" 200 4 5, a write "x" 200 6 7, b write "z" 200 8 9`, "[{1 2 4} {1 3 4}]"},
		"a later ETag":       {`b read "x" 200 0 1, a write "y" 200 2 3, b write "x" 200 4 5`, "[{0 1 2}]"},
		"a clock ahead":      {"b read 1 200 0 1, a write 1 200 2 3, b write 2 200 4 5", "[]"},
	} {
		var chain Chain
		for step := range strings.SplitSeq(c.steps, ", ") {
			var call string
			var began, ended int64
			a := Access{Object: "s3://b/k"}
			if _, err := fmt.Sscan(step, &call, &a.Verb, &a.Version, &a.Status, &began, &ended); err != nil {
				t.Fatal(err)
			}
			a.Call, a.Version, a.Began, a.Ended = uuid.UUID{call[0]}, strings.Trim(a.Version, "-"), time.Unix(began, 0), time.Unix(ended, 0)
			chain.Accesses = append(chain.Accesses, a)
		}
		if chain.Close(); fmt.Sprint(chain.Lost) != c.want {
			t.Errorf("%s: %v, want %s", name, chain.Lost, c.want)
		}
	}
}

func TestObjectsAreKnownWithinTLS(t *testing.T) {
	signed := http.Header{"Authorization": {"AWS4-HMAC-SHA256 Credential=A/20260101/eu-west-1/s3/aws4_request, Signature=0"}}
	for request, want := range map[string]string{
		"GET minio:9000 /b/a%20b/c?x-id=GetObject":          "read s3://b/a b/c",
		"PUT my.b.s3.eu-west-1.amazonaws.com /k":            "write s3://my.b/k",
		"DELETE s3.amazonaws.com /b/k?versionId=1":          "delete s3://b/k",
		"POST s3.amazonaws.com /b/k?uploadId=1":             "write s3://b/k",
		"PUT s3.amazonaws.com /b/k?uploadId=1&partNumber=2": "",
		"POST s3.amazonaws.com /b/k?uploads":                "",
		"PUT s3.amazonaws.com /b/k?tagging":                 "",
		"GET s3.amazonaws.com /b/":                          "",
	} {
		words, got := strings.Fields(request), ""
		q := &wire.Request{Method: words[0], Host: words[1], Target: words[2], Header: signed}
		if use := objectOf(q, nil, &recording.Invocation{}); use != nil {
			got = fmt.Sprint(use.verb, " ", use.name)
		}
		if q.Header = nil; got != want || objectOf(q, nil, &recording.Invocation{}) != nil {
			t.Errorf("%s is %q, want %q, and nothing if it is not signed", request, got, want)
		}
	}
}

func TestCounterparts(t *testing.T) {
	exchanges := func(names string) (all []*exchange) {
		for name := range strings.FieldsSeq(names) {
			all = append(all, &exchange{name: name, kind: name[:1]})
		}
		return all
	}
	var got []string
	for _, p := range align(exchanges("a1 b1 a1 c1 e1"), exchanges("x1 b2 a1 d1 b1 c2")) {
		names := [2]string{"-", "-"}
		for i, x := range []*exchange{p.a, p.b} {
			if x != nil {
				names[i] = x.name
			}
		}
		got = append(got, names[0]+":"+names[1])
	}
	if want := "-:x1 -:b2 a1:a1 -:d1 b1:b1 a1:- c1:c2 e1:-"; strings.Join(got, " ") != want {
		t.Errorf("the pairs are %s, want %s", got, want)
	}
}

func TestDifferencesAreMaskedAndBounded(t *testing.T) {
	var all Differences
	all.addQueries("/?api_key=one&page=1&X-Amz-Date=1&empty", "/?api_key=two&page=2&X-Amz-Date=2")
	all.addBodies("body", []byte(`{"user": {"secrets": ["one"]}}`), []byte(`{"user": {"secrets": ["two"]}}`))
	want := `[{query api_key *** *** } {query empty ""  } {query page 1 2 } {body $.user.secrets[0] *** *** }]`
	if got := fmt.Sprint(all.shown(mask.New())); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for i := range maxDifferences {
		all.add(fmt.Sprint(i), "", strings.Repeat("x", 10_000))
	}
	if shown := all.shown(nil); len(shown) != maxDifferences+1 || shown[maxDifferences].What != "and 4 more" || len(shown[9].B) > 2*maxValue {
		t.Errorf("%d are shown, and the last is %v", len(shown), shown[len(shown)-1])
	}
}
