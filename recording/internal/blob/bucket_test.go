//go:build linux

package blob

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/reprise-faas/reprise/internal/s3test"
)

func TestDeleteDestroysVersions(t *testing.T) {
	s := s3test.New(t, s3test.Options{})
	b := must(Open(s.Store(t, "data", false)))
	put(t, b, "key", "from before versions")
	must(0, b.Delete(t.Context(), "other"))
	must(0, s.Client.EnableVersioning(t.Context(), "data"))
	put(t, b, "key", "second")
	must(0, s.Client.RemoveObject(t.Context(), "data", "store/key", minio.RemoveObjectOptions{}))
	put(t, b, "key", "after a delete marker")
	put(t, b, "key2", "a neighbour")

	must(0, b.Delete(t.Context(), "key"))
	var left []string
	for object := range s.Client.ListObjectsIter(t.Context(), "data", minio.ListObjectsOptions{WithVersions: true, Recursive: true}) {
		left = append(left, must(object, object.Err).Key)
	}
	if !slices.Equal(left, []string{"store/key2"}) {
		t.Errorf("left %q", left)
	}
}

func TestBucketErrors(t *testing.T) {
	s := s3test.New(t, s3test.Options{TLS: true})
	location := s.Store(t, "data", true)
	put(t, must(Open(location)), "key", "kept")
	must(0, s.AllowReader("data"))
	for _, c := range []struct {
		location string
		env      map[string]string
		want     string
	}{
		{s.Location("absent", ""), nil, "create the bucket"},
		{strings.Replace(location, s3test.Region, "eu-west-1", 1), nil, "?region="},
		{location, map[string]string{secretKeyVariable: "wrong"}, "set valid credentials"},
		{location, map[string]string{accessKeyVariable: "wrong"}, "set valid credentials"},
		{s3test.New(t, s3test.Options{TLS: true}).Location("data", ""), nil, "SSL_CERT_FILE"},
	} {
		t.Run(c.want, func(t *testing.T) {
			for name, value := range c.env {
				t.Setenv(name, value)
			}
			b := must(Open(c.location))
			_, err := b.Get(t.Context(), "key")
			if errors.Is(err, ErrNotFound) {
				t.Errorf("%v passes for a missing blob", err)
			}
			wantError(t, err, c.want)
			wantError(t, b.Put(t.Context(), "key", strings.NewReader("x"), 1), c.want)
			wantError(t, b.Delete(t.Context(), "key"), c.want)
			_, err = b.Folders(t.Context(), "")
			wantError(t, err, c.want)
		})
	}

	b := must(Open(location))
	s.Stop()
	_, err := b.Get(t.Context(), "key")
	wantError(t, err, s.Endpoint+" is up")
	must(0, s.Restart())

	t.Setenv(accessKeyVariable, s.Reader.AccessKey)
	t.Setenv(secretKeyVariable, s.Reader.SecretKey)
	wantError(t, must(Open(location)).Delete(t.Context(), "key"), "s3:DeleteObjectVersion")
	if text := must(read(t, b, "key")); text != "kept" {
		t.Errorf("the blob became %q", text)
	}
}

func TestUsualCredentials(t *testing.T) {
	s := s3test.New(t, s3test.Options{})
	must(0, s.MakeBucket("data", false))
	file := t.TempDir() + "/credentials"
	for _, name := range []string{accessKeyVariable, secretKeyVariable, "AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY",
		"AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION"} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_CONFIG_FILE", file+".absent")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	location := "s3://data?endpoint=" + s.Endpoint
	wantError(t, must(Open(location)).Put(t.Context(), "key", strings.NewReader(""), 0), accessKeyVariable)

	must(0, os.WriteFile(file, []byte("[default]\naws_access_key_id="+s.AccessKey+"\naws_secret_access_key="+s.SecretKey), 0o600))
	put(t, must(Open(location)), "key", "by file")

	must(0, os.Remove(file))
	t.Setenv("AWS_ACCESS_KEY_ID", s.AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", s.SecretKey)
	put(t, must(Open(location)), "key", "by variables")

	t.Setenv(accessKeyVariable, "alone")
	_, err := Open(location)
	wantError(t, err, "set both")
}

// TestBadNetwork puts a faulty proxy before the server.
func TestBadNetwork(t *testing.T) {
	s := s3test.New(t, s3test.Options{})
	a := must(parseAddress(s.Store(t, "data", false)))
	forward := httputil.NewSingleHostReverseProxy(a.endpoint)
	var fault atomic.Pointer[http.HandlerFunc]
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler := fault.Swap(nil); handler != nil {
			(*handler)(w, r)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	defer proxy.Close()
	a.endpoint = must(url.Parse(proxy.URL))
	b := must(connect(a, time.Second))
	once := func(handler http.HandlerFunc) { fault.Store(&handler) }

	once(func(w http.ResponseWriter, r *http.Request) {
		must(io.Copy(io.Discard, r.Body))
		<-r.Context().Done()
	})
	content := strings.NewReader("skipped, sent twice")
	must(content.Seek(9, io.SeekStart))
	must(0, b.Put(t.Context(), "key", content, 10))
	if text := must(read(t, b, "key")); text != "sent twice" {
		t.Errorf("after a stalled request the blob is %q", text)
	}

	once(func(w http.ResponseWriter, r *http.Request) {
		conn := must(net.Dial("tcp", s.Address)).(*net.TCPConn)
		defer conn.Close()
		request := must(httputil.DumpRequest(r, true))
		must(conn.Write(request[:len(request)-1000]))
		must(0, conn.CloseWrite())
		must(io.Copy(io.Discard, conn))
		w.WriteHeader(http.StatusForbidden)
	})
	wantError(t, b.Put(t.Context(), "key", strings.NewReader(strings.Repeat("x", 100<<10)), 100<<10), "cannot write")
	if text := must(read(t, b, "key")); text != "sent twice" {
		t.Errorf("a request that broke off left %d bytes", len(text))
	}

	for want, stalls := range map[string]bool{"timeout": true, "the connection broke": false} {
		once(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "10")
			w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
			must(io.WriteString(w, "sent"))
			w.(http.Flusher).Flush()
			if stalls {
				<-r.Context().Done()
			}
		})
		_, err := read(t, b, "key")
		wantError(t, err, want, "s3://data/store/key")
	}
}

// locations has the endpoint, region and URL that each gives, or words of its error.
var locations = map[string]string{
	"s3://data":                         "https://s3.amazonaws.com  s3://data/",
	"S3://data/a/b/?region=eu-west-1":   "https://s3.amazonaws.com eu-west-1 s3://data/a/b/",
	"s3://data/a?endpoint=http://h:90/": "http://h:90  s3://data/a/",

	"s3://":                                 "not the name of a bucket",
	"s3://host:9000/data":                   "not the name of a bucket",
	"s3://user:hunter2@data":                "credentials belong in",
	"s3://user:hunter2/x@data":              "not a URL",
	"s3://data/../a":                        "the prefix",
	"s3://data?endpiont=http://h":           `"endpiont" is not a setting`,
	"s3://data?endpoint=":                   "needs one value",
	"s3://data?endpoint=h:90":               "the endpoint is http://",
	"s3://data?endpoint=http://h/a":         "nothing more",
	"s3://data?region=a;endpoint=b":         "joined by &",
	"s3://data?endpoint=http://h?x=y":       "nothing more",
	"s3://data?endpoint=http://u:hunter2@h": "nothing more",
}

func TestLocations(t *testing.T) {
	for _, name := range []string{"AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"} {
		t.Setenv(name, "")
	}
	for location, want := range locations {
		a, err := parseAddress(location)
		if err != nil {
			wantError(t, err, want)
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%v shows the password", err)
			}
		} else if got := a.endpoint.String() + " " + a.region + " " + a.url(""); got != want {
			t.Errorf("%s: got %q; want %q", location, got, want)
		}
	}
	for _, location := range []string{"", "gs://data", "s3:/data", "https://host/data"} {
		_, err := Open(location)
		wantError(t, err, "a folder, or s3://")
	}
}

func FuzzLocation(f *testing.F) {
	for location := range locations {
		f.Add(location)
	}
	f.Fuzz(func(t *testing.T, location string) {
		if a, err := parseAddress(location); err == nil && (checkFolder(a.prefix) != nil || a.endpoint.Host == "") {
			t.Errorf("%q gives %+v", location, a)
		}
	})
}
