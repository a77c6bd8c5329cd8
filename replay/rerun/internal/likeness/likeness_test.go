package likeness

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/replay/internal/wire"
)

var near = Period{time.Unix(1767225600, 0), time.Unix(1767225660, 0)} // the first minute of 2026

// exchange reads "METHOD HOST/TARGET BODY", "redis WORDS" or SQL.
func exchange(text string) *wire.Exchange {
	words := append(strings.SplitN(text, " ", 3), "", "")
	host, target, isURL := strings.Cut(words[1], "/")
	switch {
	case words[0] == "redis":
		x := &wire.Exchange{Protocol: wire.Redis, Statement: words[1]}
		for _, word := range strings.Fields(words[2]) {
			x.Arguments = append(x.Arguments, []byte(word))
		}
		return x
	case isURL && host != "":
		return &wire.Exchange{Protocol: wire.HTTP, Request: &wire.Request{Method: words[0], Host: host, Target: "/" + target, Header: http.Header{}, Body: []byte(words[2])}}
	}
	return &wire.Exchange{Protocol: wire.Postgres, Step: wire.Query, Statement: text}
}

func TestGrades(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want Grade
	}{
		{"GET h/a?x=1&y=%41&X-Amz-Signature=1&request_id=1", "GET H:443/a?y=A&x=1&X-Amz-Signature=2&request_id=2", Same},
		{"GET h/a?x=1&x=2", "GET h/a?x=2&x=1", Unlike},
		{"GET h/a?ts=1767225601", "GET h/a?ts=1767225659", Blurred},
		{"GET h/a?at=2026-01-01T00:00:01Z", "GET h/a?at=2026-01-01T01:00:02%2B01:00", Blurred},
		{"GET h/a?order=1767220001", "GET h/a?order=1767220002", Unlike},
		{"GET h/a?day=2026-01-01", "GET h/a?day=2026-01-02", Unlike},
		{"GET h/a", "GET other/a", Unlike},
		{`POST h/a {"n":1,"nonce":"a"}`, `POST h/a {"nonce":"b", "n":1.0}`, Same},
		{`POST h/a {"n":1}`, `POST h/a {"n":2}`, Altered},
		{"POST h/a", "POST h/b", Related},
		{"POST h/a", "PUT h/a", Unlike},
		{"redis GET a", "redis GET b", Unlike},
		{"redis SET a 1", "redis SET a 2", Altered},
		{"redis SET a 1", "redis SET b 1", Related},
		{"SELECT  1\n;", "SELECT 1", Same},
		{"SELECT 'a  b'", "SELECT 'a b'", Unlike},
		{"SELECT 'x; delete from t', 1", "SELECT 'x; delete from t', 2", Unlike},
		{"UPDATE t SET a = 1", "UPDATE t SET a = -2", Altered},
		{"/* app */ UPDATE t SET a = 1", "/* app */ UPDATE t SET a = 2", Altered},
		{"WITH x AS (DELETE FROM t WHERE a = 1) SELECT 1", "WITH x AS (DELETE FROM t WHERE a = 2) SELECT 1", Altered},
		{"UPDATE t SET a = 1", "UPDATE t SET b = 1", Related},
		{"UPDATE t SET a = 1", "UPDATE u SET a = 1", Unlike},
	} {
		if got := Of(exchange(c.a), exchange(c.b), near); got != c.want {
			t.Errorf("%q against %q has grade %d, want %d", c.a, c.b, got, c.want)
		}
	}
}

func TestBlurTellsFormatsApart(t *testing.T) {
	if a, b := near.Blur("1767225601"), near.Blur("1767225601.5"); a == b || strings.Contains(a+b, "1767") {
		t.Errorf("got %s and %s", a, b)
	}
}

func FuzzOf(f *testing.F) {
	f.Add("POST h/a?ts=1767225601 {}", "UPDATE t SET at = '2026-01-01 00:00:01.5'")
	f.Fuzz(func(t *testing.T, a, b string) {
		if x := exchange(a); !strings.Contains(a, wire.Unknown) && (Of(x, exchange(a), near) != Same || len(Differences(x, exchange(a))) > 0) {
			t.Fatal("it is not like itself")
		}
		Of(exchange(a), exchange(b), near)
	})
}
