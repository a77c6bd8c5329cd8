package remote

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/reprise-faas/reprise/internal/operation"
)

func TestCredentialsGoOnlyToTheirGateway(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer other.Close()
	own := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer own.Close()
	ownURL, _ := ParseGateway(own.URL + "/")
	otherURL, _ := ParseGateway(other.URL)
	logins, _ := LoadLogins(t.TempDir())
	if err := logins.Remember(ownURL, Credentials{Secret: "s"}); err != nil {
		t.Fatal(err)
	}
	t.Setenv("REPRISE_TOKEN", "for REPRISE_GATEWAY alone")
	if _, err := logins.Client(otherURL); err == nil {
		t.Error("another gateway gets credentials")
	}
	client, err := logins.Client(ownURL)
	if err != nil || client.Call(t.Context(), operation.Identify.Route, "/", operation.Streams{}, nil) == nil {
		t.Errorf("a redirect passes for an answer, or %v", err)
	}
}

func FuzzParseGateway(f *testing.F) {
	for _, text := range []string{"localhost:8080", "https://Host/path/", "http://u:p@h", "ftp://h", "http://[::1]:1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if u, err := ParseGateway(text); err == nil && (u.User != nil || u.RawQuery != "" || u.Host == "") {
			t.Errorf("%q gives %v", text, u)
		}
	})
}
