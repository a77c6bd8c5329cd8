package doctor

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/s3test"
)

// withLifecycle serves a store, which has no lifecycle API, as if all its buckets had these rules.
func withLifecycle(t *testing.T, s *s3test.Server, rules string) (endpoint string) {
	store := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Address})
	store.ModifyResponse = func(r *http.Response) error {
		if r.StatusCode == http.StatusNotImplemented && r.Request.URL.Query().Has("lifecycle") {
			r.Body.Close()
			r.StatusCode, r.Header = http.StatusOK, http.Header{}
			r.Body = io.NopCloser(strings.NewReader(`<LifecycleConfiguration xmlns="http://s3.amazonaws.com/doc/2006-03-01/">` +
				rules + "</LifecycleConfiguration>"))
		}
		return nil
	}
	front := httptest.NewServer(store)
	t.Cleanup(front.Close)
	return front.URL
}

func TestBuckets(t *testing.T) {
	s := s3test.New(t, s3test.Options{})
	for name, versioned := range map[string]bool{"data": true, "flat": false} {
		if err := s.MakeBucket(name, versioned); err != nil {
			t.Fatal(err)
		}
	}
	ruled := "?endpoint=" + withLifecycle(t, s, `
		<Rule><ID>old</ID><Status>Enabled</Status><Filter><Prefix>in/</Prefix></Filter>
			<NoncurrentVersionExpiration><NoncurrentDays>3</NoncurrentDays></NoncurrentVersionExpiration></Rule>
		<Rule><ID>off</ID><Status>Disabled</Status>
			<NoncurrentVersionExpiration><NoncurrentDays>1</NoncurrentDays></NoncurrentVersionExpiration></Rule>
		<Rule><ID>cheap</ID><Status>Enabled</Status><Expiration><ExpiredObjectDeleteMarker>true</ExpiredObjectDeleteMarker></Expiration>
			<Transition><Days>1</Days><StorageClass>STANDARD_IA</StorageClass></Transition></Rule>
		<Rule><ID>cold</ID><Status>Enabled</Status><Prefix>cold/</Prefix>
			<Transition><Days>5</Days><StorageClass>GLACIER</StorageClass></Transition></Rule>
		<Rule><ID>tidy</ID><Status>Enabled</Status><Filter><And><Prefix>tmp/</Prefix></And></Filter>
			<Expiration><Days>1</Days></Expiration></Rule>`)
	want := func(c Check, status Status, detail string) {
		t.Helper()
		if c.Status != status || !strings.Contains(c.Detail, detail) || c.Name == "" || (c.Remedy == "") != (status == OK) {
			t.Errorf("got %+v, want %s: %s", c, status, detail)
		}
	}
	named := func(location string, u s3test.User, keep time.Duration) Check {
		c, err := NamedBucket(t.Context(), location, s.SDKEnv(u), keep)
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	const week = 7 * day
	want(named("data", s.User, week), OK, "")
	want(named("flat", s.User, week), Warning, "no versions")
	want(named("data", s.Reader, week), Untested, "AccessDenied")
	want(named("absent", s.User, week), Untested, "NoSuchBucket")
	want(named("s3://data"+ruled, s.User, week), Warning, `"old" expires noncurrent versions after 3 days, but calls are kept for 7 days`)
	want(named("s3://data"+ruled, s.User, 3*day), OK, "")
	want(named("s3://data/tmp/"+ruled, s.User, week), OK, "")
	want(named("s3://data/cold/"+ruled, s.User, week), Warning, "archives objects after 5 days")

	want(StoreBucket(t.Context(), "s3://flat/in"+ruled, s.StoreEnv()), OK, "")
	want(StoreBucket(t.Context(), "s3://flat/tmp/store"+ruled, s.StoreEnv()), Warning, `"tidy" expires objects after 1 day`)
}
