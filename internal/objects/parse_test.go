package objects

import (
	"bufio"
	"encoding/json"
	"encoding/xml"
	"net/http"
	"net/netip"
	"net/textproto"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/s3auth"
)

func TestSplit(t *testing.T) {
	named := hostsIn([]string{"A=https://minio.example/", "B=other.example:9000"})
	for url, want := range map[string]address{
		"127.0.0.1:9000/b/k/l":                {"b", "k/l", false, false},
		"[::1]:9000/b/k":                      {"b", "k", false, false},
		"minio:9000/b/k":                      {"b", "k", false, false},
		"my.b.Minio.example:80/k/l":           {"my.b", "k/l", true, false},
		"b.other.example:9000/k/l":            {"b", "k/l", true, false},
		"s3.eu-west-1.amazonaws.com/b/k":      {"b", "k", false, false},
		"s3.b.s3-eu-west-1.amazonaws.com/k/l": {"s3.b", "k/l", true, false},
		"b.s3.unknown.example/k/l":            {"b", "k/l", true, true},
		"b.unknown.example/k":                 {"b", "k", true, true},
		"unknown.example/b/k":                 {"b", "k", false, true},
	} {
		host, path, _ := strings.Cut(url, "/")
		if got := named.split(host, "/"+path); got != want {
			t.Errorf("%s: got %+v, want %+v", url, got, want)
		}
	}
}

func TestServesMetadata(t *testing.T) {
	for text, want := range map[string]bool{
		"169.254.1.1": true, "::ffff:169.254.1.1": true, "fe80::1%eth0": true, "fd00:ec2::1": true,
		"127.0.0.1": false, "10.0.0.1": false, "fd00::1": false,
	} {
		if servesMetadata(netip.MustParseAddr(text)) != want {
			t.Errorf("%s: want %t", text, want)
		}
	}
}

func TestAnOfferIgnoresWhatTheGuestChose(t *testing.T) {
	o, err := offerIn([]string{"REPRISE_S3_ENDPOINT=https://s3.example", "REPRISE_S3_ACCESS_KEY=a", "REPRISE_S3_SECRET_KEY=s"})
	if err != nil {
		t.Fatal(err)
	}
	for host, want := range map[string]bool{"b.s3.example": true, "s3.example": true, "bs3.example": false, "s3.example.net": false} {
		peer := netip.MustParseAddrPort("192.0.2.1:80")
		a, applied := o.applyTo(access{route: route{"http", host, peer, true, true}, Root: []byte{1}})
		if applied != want || applied != (a.SecretKey == "s") ||
			applied && (a.route != route{Scheme: "https", Host: host, Virtual: true} || a.Root != nil) {
			t.Errorf("%s: got %+v, %t", host, a, applied)
		}
	}
}

func header(text string) http.Header {
	h, _ := textproto.NewReader(bufio.NewReader(strings.NewReader(text + "\n\n"))).ReadMIMEHeader()
	return http.Header(h)
}

const versioned = "X-Amz-Version-Id: v\nEtag: \"e\"\n"

// reads have no peer, which is the last obstacle: so no proof is ever sent.
var reads = []struct {
	target, request string
	status          int
	response, want  string
}{
	{"/b/k", "", 200, versioned + "Content-Length: 5", "nothing was recorded"},
	{"http://h/b/k", "", 206, versioned + "Content-Length: 5\nContent-Range: bytes 5-9/10", "nothing was recorded"},
	{"/b/k", "", 200, versioned + "Transfer-Encoding: chunked\nContent-Length: 5", "no plain length"},
	{"/b/k", "", 200, versioned + "Content-Length: 5\nContent-Length: 6", "no plain length"},
	{"/b/k", "", 206, versioned + "Content-Length: 5", "no plain length"},
	{"/b/k", "", 206, versioned + "Content-Length: 5\nContent-Range: bytes 5-8/10", "no plain length"},
	{"/b/k?partNumber=2", "", 200, versioned + "Content-Length: 5", "no plain length"},
	{"/b/k", "X-Amz-Server-Side-Encryption-Customer-Algorithm: AES256", 200, versioned + "Content-Length: 5", "SSE-C"},
	{"/b/k", "X-Minio-Extract: true", 200, versioned + "Content-Length: 5", "own bytes"},
	{"/b/k+l", "", 200, versioned + "Content-Length: 5", "%2B"},
	{"/b/k?width=100", "", 200, versioned + "Content-Length: 5", "a parameter"},
	{"/b/k", "", 200, "X-Amz-Version-Id: null\nEtag: e\nContent-Length: 5", "kept no versions"},
	{"/b/k?acl", "", 200, versioned + "Content-Length: 5", ""},
	{"/b/k", "", 304, versioned, ""},
	{"/b/k", "", 200, "Etag: e\nContent-Length: 5", ""},
}

func TestObstacles(t *testing.T) {
	e := NewExaminer(ExaminerConfig{})
	for _, r := range reads {
		v := e.Examine(Exchange{Method: "GET", Target: r.target, Request: header("Host: h\n" + r.request), Status: r.status, Response: header(r.response)})
		if v.Name != "" || (v.Use == nil) != (r.want == "") || v.Use != nil && !strings.Contains(v.Use.Copied, r.want) {
			t.Errorf("%+v gives %+v", r, v.Use)
		}
	}
}

func FuzzExamine(f *testing.F) {
	for _, r := range reads {
		f.Add("GET", r.target, "Host: b.s3.example\n"+r.request, r.status, r.response)
	}
	f.Add("PUT", "/b/k?uploadId=u&partNumber=3", "Host: h\nContent-Length: 9", 200, versioned)
	f.Add("POST", "/b/k?uploadId=u", "Host: h", 200, versioned)
	e := NewExaminer(ExaminerConfig{Environ: []string{"A=http://s3.example"}})
	f.Fuzz(func(t *testing.T, method, target, request string, status int, response string) {
		v := e.Examine(Exchange{Method: method, Target: target, Request: header(request), Status: status, Response: header(response)})
		if v.Name != "" || v.Use != nil && (v.Use.Offset < 0 || v.Use.Size < 0 || v.Use.Bucket == "" || v.Use.Key == "") {
			t.Errorf("got %q, %+v", v.Name, v.Use)
		}
	})
}

func FuzzReference(f *testing.F) {
	f.Add("b", "a/../ +%?é\xff", "v+/=", "e-2", uint32(9))
	f.Fuzz(func(t *testing.T, bucket, key, version, etag string, end uint32) {
		want := reference{bucket, key, version, etag, uint64(end), strings.Repeat("a", 32)}
		if got, err := parseReference(want.name()); got != want && bucket != "" && key != "" && version != "" {
			t.Errorf("%s gives %#v, %v", want.name(), got, err)
		}
		if r, err := parseReference(key); err == nil && r.name() != key {
			t.Errorf("%q is taken for %s", key, r.name())
		}
	})
}

// The texts are as stored, and must open in every later release.
const (
	storedName   = "s3://b/a%20b/c?versionId=v%2B1&etag=e-2&end=10&access=6161616161616161616161616161616161616161616161616161616161616161"
	storedAccess = `{"version":1,"scheme":"http","host":"b.h","peer":"192.0.2.1:80","proxy":true,"virtual":true,` +
		`"region":"r","accessKey":"a","secretKey":"s","sessionToken":"t","root":"AQ=="}`
)

func TestStoredForms(t *testing.T) {
	if r, err := parseReference(storedName); r != (reference{"b", "a b/c", "v+1", "e-2", 10, strings.Repeat("a", 32)}) {
		t.Errorf("got %#v, %v", r, err)
	}
	a, err := parseAccess([]byte(storedAccess))
	if again, _ := json.Marshal(a); string(again) != storedAccess || a.Credentials != (s3auth.Credentials{AccessKey: "a", SecretKey: "s", SessionToken: "t"}) {
		t.Errorf("got %s, %v", again, err)
	}
	if _, err := parseAccess([]byte(`{"version":2}`)); err == nil || !strings.Contains(err.Error(), "later release") {
		t.Errorf("a later format gives %v", err)
	}
}

func FuzzAccess(f *testing.F) {
	f.Add([]byte(storedAccess))
	f.Fuzz(func(t *testing.T, content []byte) {
		if a, err := parseAccess(content); err == nil {
			if _, err := ParseEndpoint(a.Scheme + "://" + a.Host); err != nil {
				t.Errorf("%q is taken for a store: %v", a.route, err)
			}
		}
	})
}

func FuzzLifecycle(f *testing.F) {
	f.Add([]byte(`<L><Rule><Status>Enabled</Status><Expiration><Days>4000000000</Days></Expiration>
		<Transition><Date>2001-01-01T00:00:00.000Z</Date><StorageClass>GLACIER</StorageClass></Transition></Rule></L>`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var l lifecycle
		_ = xml.Unmarshal(text, &l)
		for _, e := range l.expiries(time.Now()) {
			if e.After < 0 {
				t.Errorf("got %+v", e)
			}
		}
	})
}
